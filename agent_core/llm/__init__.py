"""Calls language models through the Chat Completions, Responses or Anthropic Messages API."""
