"""The settings and doctor check of web search and fetch."""
