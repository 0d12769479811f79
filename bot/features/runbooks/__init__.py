"""Runs the operator's own commands."""
