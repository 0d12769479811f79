"""What the graph's nodes and the tools are given to work with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Concatenate, ParamSpec, TypeVar

from agent_core.events import Stored
from agent_core.home import Home
from agent_core.redaction import Secrets
from agent_core.runs.lifecycle import Claim
from agent_core.runs.transcript import Transcript
from agent_core.sandbox import Sandbox
from agent_core.store import events, leases
from agent_core.store.database import Database, Transaction
from agent_core.store.runs import Run
from agent_core.wording import Wording
from agent_core.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Services:
    """Shared by every run of a process."""

    db: Database
    home: Home
    secrets: Secrets
    say: Wording
    timezone: tzinfo
    sandbox: Sandbox | None
    command_slots: asyncio.Semaphore


@dataclass
class RunContext:
    services: Services
    claim: Claim
    images: dict[str, str] = field(default_factory=dict)  # data URLs, by path
    blind: bool = False  # the model has refused images

    @property
    def run(self) -> Run:
        return self.claim.run

    @property
    def transcript(self) -> Transcript:
        return self.claim.transcript

    @property
    def workspace(self) -> Workspace:
        return self.services.home.workspace(self.run.conversation.id)

    def say(self, key: str, **values: object) -> str:
        return self.services.say(self.run.speaker.language, key, **values)

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A transaction that happens only while this run holds its lease and has not been stopped."""

        def fenced(tx: Transaction) -> T:
            leases.check(tx, self.run.id, self.claim.lease)
            return work(tx, *args, **kwargs)

        return await self.services.db.run(fenced)

    async def record(self, event: Stored) -> None:
        await self.write(events.record, self.run.id, event)
