"""A silent model gets a fallback beside it, and every request that may be billed is reported."""

import asyncio

import pytest

from agent_core.llm import pool
from agent_core.llm.spec import ModelError
from tests.fakes.model import APIS, Reply
from tests.fakes.server import until

HUNG = Reply(delay=300)


class Watcher(pool.CallWatcher):
    is_urgent = True

    def __init__(self):
        self.unused, self.silences = [], []

    async def on_unused(self, spent):
        self.unused.append(spent)

    async def on_silence(self, *, asks_fallback):
        self.silences.append(asks_fallback)


@pytest.fixture
def watcher(monkeypatch):
    monkeypatch.setattr(pool, "MAX_SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(pool, "SILENCE_POLL_SECONDS", 0.01)
    return Watcher()


def open_pair(caller, **fields):
    caller.open(caller.spec("main", fallbacks=("spare",), **fields), caller.spec("spare", fallback_after=300))


@pytest.mark.parametrize("api", APIS)
async def test_a_fallback_overtakes_a_hung_model_which_then_stands_back(caller, watcher, api):
    open_pair(caller, api=api)

    async def respond(request):
        await until(lambda: "main" in caller.asked, 60)
        return HUNG if request.model == "main" else "Spare."

    caller.server.respond = respond
    for _ in range(2):
        assert (await caller.ask(watcher=watcher)).message.text == caller.draft == "Spare."
    assert sorted(caller.asked) == ["main", "spare", "spare"] and watcher.silences == [True]
    assert [(spent.model, spent.estimated) for spent in watcher.unused] == [("main", True)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "spare", [HUNG, Reply("Unsuitable", status=400), Reply("")], ids=["hung", "no", "empty"]
)
async def test_a_slow_model_is_not_cut_off_by_a_useless_fallback(caller, watcher, api, spare):
    open_pair(caller, api=api)

    async def respond(request):
        if request.model == "spare":
            return spare
        await until(lambda: "spare" in caller.asked if spare is HUNG else False in watcher.silences, 60)
        return "Slow."

    caller.server.respond = respond
    assert (await caller.ask(watcher=watcher)).message.text == caller.draft == "Slow."
    assert {spent.model for spent in watcher.unused} == ({"spare"} if spare.status == 200 else set())


async def test_a_stalled_draft_is_replaced_and_its_words_are_counted(caller, watcher):
    open_pair(caller)
    stalls = Reply(raw=[{"choices": [{"delta": {"content": "word " * 80}}]}], chunk_delay=300)

    async def respond(request):
        if request.model == "main":
            return stalls
        await until(lambda: caller.draft, 60)
        return Reply("The spare answer.", chunk_chars=3)

    caller.server.respond = respond
    assert (await caller.ask(watcher=watcher)).message.text == caller.draft == "The spare answer."
    assert [spent.output_tokens for spent in watcher.unused if spent.model == "main"] == [100]


async def test_with_nobody_waiting_no_fallback_is_paid_for(caller, watcher):
    open_pair(caller)
    watcher.is_urgent = False

    async def respond(request):
        await until(lambda: watcher.silences, 60)
        return "Slow."

    caller.server.respond = respond
    await caller.ask(watcher=watcher)
    assert (caller.asked, watcher.unused) == (["main"], [])


@pytest.mark.parametrize("api", ["responses", "anthropic"])
async def test_announced_thinking_is_noticed(caller, api):
    caller.open(caller.spec(api=api))
    caller.server.respond = lambda _: Reply("Done.", reasoning="Hm.", chunk_delay=0.03)
    call, seen = asyncio.create_task(caller.ask()), []
    [model] = caller.models._models.values()
    while not call.done():
        seen += [model.allowed_silence(attempt) for attempt in model._open]
        await asyncio.sleep(0.002)
    assert pool.MAX_SILENT_THINKING_SECONDS in seen and seen[-1] == pool.MAX_SILENCE_SECONDS


@pytest.mark.parametrize("api", APIS)
async def test_broken_and_stopped_calls_are_reported_but_refused_ones_are_not(caller, api):
    watcher = Watcher()
    caller.open(caller.spec(api=api))
    for reply in (Reply("Busy", status=503), Reply("No", status=400), Reply("word " * 80, break_off=True)):
        caller.server.respond = lambda _, reply=reply: reply
        with pytest.raises(ModelError):
            await caller.ask(patience=0, watcher=watcher)
    [broken] = watcher.unused
    assert broken.input_tokens and broken.output_tokens >= 100 and broken.estimated

    caller.server.respond = lambda _: HUNG
    call = asyncio.create_task(caller.ask(watcher=watcher))
    assert await until(lambda: len(caller.asked) == 4, 60)
    call.cancel()
    await asyncio.wait([call])
    assert len(watcher.unused) == 2 and watcher.unused[1].input_tokens
