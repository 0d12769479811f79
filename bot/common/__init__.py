"""What every other package of the bot may use."""
