"""Shows and changes what the bot remembers."""
