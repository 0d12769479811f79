"""Asks people to approve a tool call, and counts their votes. bot/features/approvals/expiry.py expires it."""
