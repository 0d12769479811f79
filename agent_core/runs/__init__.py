"""Stores runs and moves them through their states: queued, running, waiting for approval and ended."""
