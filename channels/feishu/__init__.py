"""Feishu and Lark, over the long connection."""

from channels.feishu.channel import FeishuChannel

__all__ = ["FeishuChannel"]
