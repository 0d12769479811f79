"""What a command is given."""

from dataclasses import dataclass
from datetime import tzinfo

from agent_core.common import time_zones
from agent_core.common.data_folder import Home
from agent_core.common.file_locks import Owner
from agent_core.db.database import Transaction
from agent_core.features.skills.library import Library
from agent_core.identity.authority import Authority
from agent_core.identity.rooms import Conversation
from agent_core.outbox.outbox import Destination
from agent_core.policy import audit
from agent_core.runs.runs import Speaker
from agent_core.runs.settings import Options
from bot.common.texts import Texts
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
        return time_zones.stored(self.speaker.timezone, self.overview.timezone)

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
