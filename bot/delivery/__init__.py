"""Sends the outbox to the chat platforms, retries failed sends, and shows the progress of runs."""
