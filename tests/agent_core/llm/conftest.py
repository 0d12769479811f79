import copy

import pytest

from agent_core.llm import pool
from agent_core.llm.spec import ModelSpec
from tests.fakes.model import MODEL_NAME, FakeModel


class Caller:
    """A pool whose models are all on one fake server, where each goes by its own name."""

    def __init__(self, server):
        self.server, self.models = server, None
        self.draft, self.waits = "", 0

    def spec(self, name=MODEL_NAME, **fields):
        return ModelSpec(name, name, **{"base_url": self.server.base_url, "api_key": "made-up"} | fields)

    def open(self, *specs):
        self.models = pool.ModelPool(specs or [self.spec()])

    @property
    def asked(self):
        return [request.body["model"] for request in self.server.requests]

    async def ask(self, messages=({"role": "user", "content": "hi"},), tools=(), **how):
        given = ([*messages], tools)
        before = copy.deepcopy(given)
        try:
            return await self.models.complete(None, *given, self._on_text, self._on_wait, **how)
        finally:
            assert given == before

    def _on_text(self, delta, first):
        self.draft = delta if first else self.draft + delta

    async def _on_wait(self):
        self.waits += 1


@pytest.fixture
async def caller(monkeypatch):
    monkeypatch.setattr(pool, "RETRY_DELAYS_SECONDS", (0.01,))
    async with FakeModel() as server:
        caller = Caller(server)
        yield caller
        if caller.models:
            await caller.models.aclose()
