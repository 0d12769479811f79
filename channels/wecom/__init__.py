"""WeCom, as an AI bot on a long connection."""

from channels.wecom.channel import WeComChannel

__all__ = ["WeComChannel"]
