"""What the built-in skills share. The sandbox's Python has it on its path."""
