"""The operator's own commands, which run outside the sandbox."""
