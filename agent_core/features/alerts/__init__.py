"""Alerts from monitoring systems: their threads, and their investigation."""
