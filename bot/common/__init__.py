"""Holds the types and small functions that every other package of the bot may use."""
