"""Puts the parts and the features together, and runs them."""
