"""The /run command, and the settings and doctor check of runbooks."""
