"""Starts runs at set times."""
