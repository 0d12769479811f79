"""The kinds of failure that an adapter tells apart. What to do about each is the caller's decision.

The text of an error may be logged and shown in chat, so it names the cause and holds no credential.
"""


class ChannelError(Exception):
    """Any failure of a call to a platform."""


class RateLimitError(ChannelError):
    """The platform asks for a wait: in this chat, or `everywhere`."""

    def __init__(self, seconds: float, *, everywhere: bool = False) -> None:
        super().__init__(f"the platform asked for a wait of {seconds:g} s")
        self.seconds, self.everywhere = seconds, everywhere


class TransientError(ChannelError):
    """The same call may work later. If `uncertain`, it left here and may have taken effect."""

    def __init__(self, reason: str, *, uncertain: bool = False) -> None:
        super().__init__(reason)
        self.uncertain = uncertain


class PermanentError(ChannelError):
    """The same call will never work."""


class MarkupError(PermanentError):
    """The platform refused the formatting, and may take the text without it."""


class ReplyTargetError(PermanentError):
    """The message replied to, or the thread, is gone. The chat may take the same thing without it."""


class ChatMovedError(ChannelError):
    """The chat goes by a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat has moved to {chat}")
        self.chat = chat
