"""Each fake platform behind one interface, so that one suite of tests can run against them all."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from channels.platforms import PLATFORMS
from tests.fakes.server import LoopbackServer

NAMES = list(PLATFORMS)


@dataclass(frozen=True)
class Spot:
    """Where the bot's answers to some message should appear."""

    chat: str
    thread: str = ""


@dataclass(frozen=True)
class Said:
    spot: Spot
    native: Any  # the fake's own record of it


@dataclass
class Shown:
    """One of the bot's messages, as its readers see it now."""

    text: str = ""  # after the platform has read the markup
    code: str = ""  # the part of it that is shown as code blocks
    file: tuple[str, bytes] | None = None  # a picture may have lost its name
    buttons: list[str] = field(default_factory=list)  # those that can still be pressed
    pings: bool = False  # it notifies somebody, or everybody
    unfinished: bool = False  # the platform shows it as still being written
    history: list[str] = field(default_factory=list)  # each text that it has shown
    native: Any = None
    mentions: list[str] = field(default_factory=list)  # the ids of those whom it notifies
    at: float = field(default=0, compare=False)  # `time.time()` when it came; a WeCom stream's last frame


class World(ABC):
    """A platform with its users. They are called "admin", "ana", "ben" and "stranger", and share one group.

    Used with `async with`. The fake behind it is strict: what the platform would refuse, it refuses.
    """

    name: str
    server: LoopbackServer
    ids: dict[
        str, str
    ]  # by user. Their display names are their names here, capitalised, where the platform has any
    group: str  # its chat id
    notifies = True  # a bot can mention people
    keeps_backlog: bool  # a message sent while the bot is away reaches it later
    repeats_uncertain_send: bool  # it has no key by which to refuse a repeated send
    refusals: list[str]  # every call that broke one of the platform's limits or rules

    async def __aenter__(self):
        await self.server.__aenter__()
        return self

    async def __aexit__(self, *error):
        await self.server.__aexit__(*error)

    @property
    @abstractmethod
    def credentials(self):
        """The variables that connect a bot to it, secrets first."""

    @property
    def env(self):
        allowed = f"{self.ids['ana']},{self.ids['ben']}"
        return {**self.credentials, f"{self.name.upper()}_ALLOWED_USERS": allowed}

    def open(self, **more):
        """An adapter for it, with no bot behind it."""
        options = {key.lower().partition("_")[2]: value for key, value in self.credentials.items()}
        return PLATFORMS[self.name].open(options | more)

    @abstractmethod
    def catch_up_first(self, monkeypatch):
        """Shorten the adapter's deadline for a deaf link to a second or two."""

    # What users do

    @abstractmethod
    def enrol(self, user):
        """Add a user to the platform. `env` does not admit them."""

    @abstractmethod
    def say(self, user, text, *, group=False, mention=True, file=None, quoting=None):
        """Returns a `Said`. `mention` matters only in the group. `file` is a name and its bytes.

        Where a file can have no caption, it goes first and the text follows, as a user would send them.
        `quoting` is a `Said`, pointed at in the platform's usual way.
        """

    @abstractmethod
    def speak(self, user, audio, transcript):
        """A private voice note. `transcript` is used only if the platform makes its own. Returns a `Said`."""

    @abstractmethod
    def send_oddity(self, user):
        """A private message of a kind that the bot cannot read. Returns a `Said`."""

    @abstractmethod
    def press(self, user, shown, label): ...

    @abstractmethod
    def repeat(self, said):
        """Deliver the same message again, in each way that the platform does."""

    @abstractmethod
    def answer(self, user, text, shown):
        """Mention the bot in a reply to one of its messages in the group. Returns a `Said`."""

    # What users see

    def private(self, user):
        """The `Spot` of their private chat with the bot."""
        return Spot(self.ids[user])

    def under(self, shown):
        """The `Spot` of the bot's replies to one of its own messages in the group."""
        return Spot(self.group)

    @abstractmethod
    def shown(self, spot):
        """The bot's messages there, after edits and deletions, oldest first."""

    @property
    @abstractmethod
    def links(self):
        """How many sockets, or long polls, the bot has open."""

    @property
    @abstractmethod
    def undelivered(self):
        """How many events the bot has yet to acknowledge or, where there is no such thing, to be sent."""

    @property
    @abstractmethod
    def traffic(self):
        """A number that grows with each message that the bot posts."""

    @property
    @abstractmethod
    def downloads(self):
        """How many times the bot has fetched a user's file."""

    # What goes wrong

    @abstractmethod
    def throttle(self, seconds):
        """Refuse messages for that long, in the platform's way. Ignoring a stated wait is a refusal."""

    @abstractmethod
    def fail_sends(self, times):
        """Answer the next messages with a passing error inside an otherwise successful response."""

    @abstractmethod
    def lose_response(self, *, after):
        """Accept that many messages, then store one more and drop the connection before confirming it."""

    @property
    @abstractmethod
    def losing(self):
        """Whether that has yet to happen."""

    @abstractmethod
    def spoil_downloads(self):
        """From now on, a download gives something else: a sign-in page, or broken ciphertext."""

    @abstractmethod
    def deafen(self):
        """Keep the links that are open now, but pass nothing more on them, heartbeats included."""

    @abstractmethod
    async def drop_links(self): ...

    async def go_offline(self):
        await self.server.go_offline()

    async def come_back(self):
        await self.server.come_back()


def world(name):
    return pkgutil.resolve_name(f"tests.platforms.{name}:Fake")()
