"""The commands and routes that manage roles, the freeze and API tokens."""
