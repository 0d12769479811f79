"""The chats of the console, the HTTP API and the Python client. Nothing here knows HTTP."""
