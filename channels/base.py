"""The one interface behind which every platform sits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from channels.messages import (
    Attachment,
    Inbound,
    MenuCommand,
    OutboundMessage,
    Place,
    QuotedContext,
    RecentPlace,
)


@dataclass(frozen=True)
class Rate:
    count: int
    seconds: float


@dataclass(frozen=True)
class Capabilities:
    text_limit: int
    measure: Callable[[str], int]  # the size of some Markdown once sent, in the unit of `text_limit`
    upload_limit: int  # bytes
    download_limit: int
    edit_interval: float  # seconds between live updates in a private chat
    group_edit_interval: float
    live_updates_per_second: float  # live updates a second, over all chats
    private_rates: tuple[Rate, ...] = ()  # of messages to one chat
    group_rates: tuple[Rate, ...] = ()
    app_rates: tuple[Rate, ...] = ()  # to all chats together
    allows_bursts: bool = False  # the rates are kept only after the platform has asked for a wait
    live_edit_seconds: float = math.inf  # seconds for which a live message can be edited
    can_delete: bool = True  # without a trace. If not, a live message is cleared by a last edit
    threads: bool = False  # any message in a group can be the root of a thread, which then goes by its id
    shows_typing: bool = True
    replies_quote: bool = True  # so only the first part of an answer is sent as a reply
    buttons_per_card: int = 0  # if set, buttons cannot go under a text: they follow it, so many to a card
    exclusive: bool = False  # a second connection, even from `check`, evicts the first
    local: bool = False  # its user is whoever owns this machine


class Listener(Protocol):
    """The bot, as a listening adapter sees it."""

    @property
    def commands(self) -> Sequence[MenuCommand]: ...

    def connected(self) -> None:
        """The link has just been seen to work."""

    async def known(self) -> Sequence[RecentPlace]:
        """Newest first: where to look for what was missed, on a platform that keeps no backlog."""

    async def receive(self, batch: Sequence[Inbound]) -> None:
        """Returns once the batch is stored. Only then may the platform be told that it arrived."""


class Channel(ABC):
    """Every call makes one attempt, and fails with a `ChannelError`.

    All but `listen` work whether or not the adapter is listening, unless the platform has no other way
    to be reached: then they fail as `Passing` until it is.
    """

    name: str
    capabilities: Capabilities

    @abstractmethod
    def is_private(self, chat: str) -> bool:
        """Judged by the form of its id, for a chat that has yet to speak. In doubt, it is a group.

        A user's id always serves as that of their private chat, though what they type may come under another.
        """

    @abstractmethod
    async def check(self) -> str:
        """Prove that the platform answers and takes the credentials. Returns the bot's name there."""

    async def setup_warnings(self) -> list[str]:
        """What is amiss with the bot's permissions or set-up on the platform, each with its remedy."""
        return []

    @abstractmethod
    async def listen(self, listener: Listener) -> None:
        """Pass on what arrives until the link fails or falls deaf. It is then called again."""

    async def look_up(self, context: str) -> QuotedContext:
        """Needed only by an adapter that sets `Message.context`."""
        raise NotImplementedError

    @abstractmethod
    async def download(self, attachment: Attachment, target: Path) -> str:
        """Save an attachment as `target`, and return its name."""

    @abstractmethod
    async def send(self, place: Place, post: OutboundMessage) -> str:
        """Returns the id of the new message."""

    @abstractmethod
    async def send_file(self, place: Place, file: Path, name: str, *, key: str, reply_to: str) -> None: ...

    @abstractmethod
    async def edit(self, place: Place, message_id: str, post: OutboundMessage) -> None:
        """An edit that changes nothing is a success. One that is not `live` is the message's last."""

    async def delete(self, place: Place, message_id: str) -> None:
        """Needed only if the abilities say so."""
        raise NotImplementedError

    @abstractmethod
    async def remove_buttons(self, place: Place, message_id: str) -> None:
        """By a click's id, or the one that `send` gave. A click alone leaves the buttons as they are."""

    async def show_typing(self, place: Place) -> None:
        """A sign of life that fades by itself. Needed only if the abilities say so."""
        raise NotImplementedError

    @abstractmethod
    async def close(self) -> None: ...
