"""What every run of a process shares."""

import asyncio
from dataclasses import dataclass
from datetime import tzinfo

from agent_core.agent.options import Options
from agent_core.home import Home
from agent_core.policy.authority import Authority
from agent_core.redaction import Secrets
from agent_core.sandbox import Sandbox
from agent_core.store.database import Database
from agent_core.wording import Wording


@dataclass(frozen=True)
class Services:
    db: Database
    home: Home
    secrets: Secrets
    say: Wording
    timezone: tzinfo
    options: Options
    sandbox: Sandbox | None
    command_slots: asyncio.Semaphore
    authority: Authority
