"""Runs, the agent, its tools and sandboxes, and the store. Knows no chat platform."""
