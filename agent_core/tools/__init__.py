"""Defines what a tool is, and the executor that every tool call goes through."""
