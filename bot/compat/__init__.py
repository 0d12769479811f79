"""Lets DeerFlow's callers and settings work with Chital."""
