"""Tools from Model Context Protocol servers. Only `session` and `transports` import the SDK."""
