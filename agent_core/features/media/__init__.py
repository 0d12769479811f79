"""Generates pictures and video through an OpenAI-compatible endpoint, called from outside the sandbox."""
