"""Long-term memory: what is recalled for a turn, and what is learned after it."""
