"""The commands and routes that manage schedules, and the task that starts their runs."""
