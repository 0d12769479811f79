"""The commands and routes that approve or deny a tool call, and the task that expires approvals."""
