"""The Slack adapter, which receives events over Socket Mode."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from channels.slack.channel import SlackChannel

__all__ = ["SlackChannel"]


def __getattr__(name: str) -> "type[SlackChannel]":
    """Import the channel and its SDK on first use, so that the manifest can be printed without them."""
    if name != "SlackChannel":
        raise AttributeError(name)
    from channels.slack.channel import SlackChannel

    return SlackChannel
