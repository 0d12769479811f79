"""Runbooks: commands that the operator has defined, which run outside the sandbox."""
