"""Searches and fetches the web."""
