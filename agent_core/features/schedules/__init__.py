"""Schedules: prompts that run later or repeatedly. They are stored here, and `bot` has the timer."""
