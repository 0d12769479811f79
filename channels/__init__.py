"""Adapters that translate between a chat platform and typed messages, and do nothing else."""
