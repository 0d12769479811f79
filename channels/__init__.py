"""Adapters that translate between each chat platform and the bot's typed messages."""
