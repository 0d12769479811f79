"""What a command is given."""

from dataclasses import dataclass
from datetime import tzinfo

from agent_core import zones
from agent_core.agent.options import Options
from agent_core.home import Home
from agent_core.locks import Owner
from agent_core.policy.authority import Authority
from agent_core.skills.library import Library
from agent_core.store import audit
from agent_core.store.database import Transaction
from agent_core.store.outbox import Destination
from agent_core.store.rooms import Conversation
from agent_core.store.runs import Speaker
from bot.texts import Texts
from channels.messages import Message


@dataclass(frozen=True)
class Overview:
    """What commands can tell of this process."""

    home: Home
    owner: Owner
    models: tuple[str, ...]  # the default first
    sandbox: str  # its name, if there is one
    sandbox_problem: str
    timezone: tzinfo
    skills: Library
    authority: Authority
    options: Options
    works: bool  # it runs agents itself, or will once they have loaded


@dataclass(frozen=True)
class Invocation:
    """A command runs in the transaction that stores its message, so it takes effect exactly once."""

    tx: Transaction
    conversation: Conversation
    speaker: Speaker
    message: Message
    name: str
    argument: str
    overview: Overview
    texts: Texts

    @property
    def zone(self) -> tzinfo:
        return zones.stored(self.speaker.timezone, self.overview.timezone)

    @property
    def reply_to(self) -> Destination:
        return Destination(self.conversation.address, self.message.id, self.speaker.language)

    def audit(self, outcome: str, arguments: str | None = None) -> None:
        what = self.argument if arguments is None else arguments
        audit.record(
            self.tx, self.speaker.id, self.conversation.address.room_id, f"/{self.name}", what, outcome
        )

    def refuse(self, key: str, /, **values: object) -> str:
        # A fact stays out of the trail, which is never erased.
        self.audit("refused", "" if self.name in ("remember", "forget") else None)
        return self.say(key, **values)

    def say(self, key: str, /, **values: object) -> str:
        return self.texts(self.speaker.language, key, **values)
