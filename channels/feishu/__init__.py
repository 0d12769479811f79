"""The adapter for Feishu and Lark, which receives events over the long connection."""

from channels.feishu.channel import FeishuChannel

__all__ = ["FeishuChannel"]
