"""The Telegram adapter, which receives updates by long polling."""

from channels.telegram.channel import TelegramChannel

__all__ = ["TelegramChannel"]
