"""Decides whether a tool call is allowed, and records it in the audit trail."""
