"""The HTTP API and the console's files: the service, on aiohttp."""
