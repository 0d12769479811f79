"""Stores alerts from monitoring systems, posts them to chats (notifier.py) and investigates them."""
