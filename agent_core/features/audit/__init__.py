"""Searches the audit trail, which agent_core/policy/audit.py writes."""
