"""Slack, over Socket Mode."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from channels.slack.channel import SlackChannel

__all__ = ["SlackChannel"]


def __getattr__(name: str) -> "type[SlackChannel]":
    """The SDK is loaded with the channel, so that the manifest can be printed without it."""
    if name != "SlackChannel":
        raise AttributeError(name)
    from channels.slack.channel import SlackChannel

    return SlackChannel
