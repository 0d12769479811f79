"""Lets people approve or deny a tool call."""
