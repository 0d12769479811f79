"""The chats of the console, the HTTP API and the Python client, which no platform stores for us."""
