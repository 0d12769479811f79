"""The WeCom adapter, which works as an AI bot over the long connection."""

from channels.wecom.channel import WeComChannel

__all__ = ["WeComChannel"]
