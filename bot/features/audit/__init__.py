"""Shows the audit trail in chat, through the API and on the command line."""
