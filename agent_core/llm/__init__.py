"""Calls language models, on any of three APIs."""
