"""Implements the chat threads of the console, the HTTP API and the Python client, without any HTTP."""
