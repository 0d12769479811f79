"""The settings, doctor check and sign-in commands of MCP servers."""
