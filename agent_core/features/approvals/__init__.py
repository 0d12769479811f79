"""Asks people to approve a tool call, and counts their votes."""
