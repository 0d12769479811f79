"""The store and the runner alone, with no platform, and a function in place of the agent."""

import asyncio
import contextlib
import itertools
from datetime import UTC

import pytest

from agent_core.common.file_locks import LeaseOwner
from agent_core.common.messages import InputPart
from agent_core.common.roles import Role
from agent_core.db import migrate
from agent_core.db.database import Database
from agent_core.identity import people, rooms
from agent_core.runs import lifecycle, runs, submission
from agent_core.runs.runner import Runner
from tests.fakes.server import until
from tests.stage import PATIENCE


class Core:
    def __init__(self, db, folder, stack):
        self.db, self.locks, self._stack = db, folder / "locks", stack
        self.locks.mkdir()
        self._keys = itertools.count()

    def owner(self):
        return self._stack.enter_context(contextlib.closing(LeaseOwner(self.locks)))

    def submit(self, tx, text="hello", chat="chat", images=()):
        """Returns the conversation's id."""
        person = people.get_or_create(tx, ("test", "ana"), "Ana", "en")
        speaker = runs.Speaker(person.id, person.name, person.language, Role.member)
        conversation = rooms.current_conversation(tx, rooms.get_address(tx, "test", chat, "", private=True))
        submission.submit(
            tx, conversation, speaker, InputPart(text, images=[*images]), key=str(next(self._keys))
        )
        return conversation.id

    async def claim(self, conversation_id, owner):
        return await self.db.run(lifecycle.claim, conversation_id, owner, UTC)

    def serve(self, agent):
        runner = Runner(self.db, self.owner(), ["test"], agent, lambda _, key, **values: key, UTC, 8)
        task = asyncio.create_task(runner.serve())
        self._stack.push_async_callback(asyncio.wait, [task])
        self._stack.callback(task.cancel)

    async def rows(self, query):
        return await self.db.run(lambda tx: [tuple(row) for row in tx.connection.exec_driver_sql(query)])

    async def until(self, condition):
        assert await until(condition, PATIENCE)


@pytest.fixture
async def core(tmp_path, database_url):
    async with Database(database_url) as db, contextlib.AsyncExitStack() as stack:
        await db.run(migrate.upgrade)
        yield Core(db, tmp_path, stack)
