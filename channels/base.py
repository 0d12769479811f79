"""The one interface behind which every platform sits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from channels.messages import Attachment, Command, Inbound, Place, Post


@dataclass(frozen=True)
class Abilities:
    text_limit: int
    measure: Callable[[str], int]  # the size of some Markdown once sent, in the unit of `text_limit`
    upload_limit: int  # bytes
    download_limit: int
    edit_interval: float  # seconds between live updates in a private chat
    group_edit_interval: float
    live_rate: float  # live updates a second, over all chats
    local: bool = False  # its user is whoever owns this machine


class Listener(Protocol):
    """The bot, as a listening adapter sees it."""

    @property
    def commands(self) -> Sequence[Command]: ...

    def connected(self) -> None:
        """The link has just been seen to work."""

    async def receive(self, batch: Sequence[Inbound]) -> None:
        """Returns once the batch is stored. Only then may the platform be told that it arrived."""


class Channel(ABC):
    """Every call makes one attempt, and fails with a `ChannelError`.

    All but `listen` work whether or not the adapter is listening.
    """

    name: str
    abilities: Abilities

    @abstractmethod
    async def check(self) -> str:
        """Prove the credentials without disturbing a listening copy. Returns the bot's name there."""

    @abstractmethod
    async def listen(self, listener: Listener) -> None:
        """Pass on what arrives until the link fails or falls deaf. It is then called again."""

    @abstractmethod
    async def download(self, attachment: Attachment, target: Path) -> str:
        """Save an attachment as `target`, and return its name."""

    @abstractmethod
    async def send(self, place: Place, post: Post) -> str:
        """Returns the id of the new message."""

    @abstractmethod
    async def send_file(self, place: Place, file: Path, name: str, *, key: str, reply_to: str) -> None: ...

    @abstractmethod
    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        """An edit that changes nothing is a success."""

    @abstractmethod
    async def delete(self, place: Place, message_id: str) -> None: ...

    @abstractmethod
    async def remove_buttons(self, place: Place, message_id: str) -> None: ...

    @abstractmethod
    async def show_typing(self, place: Place) -> None:
        """A sign of life that fades by itself."""

    @abstractmethod
    async def close(self) -> None: ...
