"""Connects to MCP servers."""
