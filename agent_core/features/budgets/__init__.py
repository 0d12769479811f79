"""Limits what a run, a person or a chat may spend on models."""
