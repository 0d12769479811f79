"""The HTTP server, which serves the API and the console's files."""
