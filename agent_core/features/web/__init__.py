"""Searches the web and fetches its pages for the model."""
