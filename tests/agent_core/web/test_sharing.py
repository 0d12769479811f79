import asyncio

import pytest

from agent_core.web import sharing
from agent_core.web.network import WebError


class Work:
    def __init__(self):
        self.tasks, self.began, self.release = [], asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.tasks.append(asyncio.current_task())
        self.began.set()
        await self.release.wait()
        return "page"


async def test_a_request_ends_only_when_its_last_asker_has_gone():
    shared, work = sharing.Shared(), Work()
    alone = asyncio.create_task(shared.ask("a", work))
    await work.began.wait()
    alone.cancel()
    await asyncio.wait([alone, *work.tasks])
    assert work.tasks.pop().cancelled()

    work.began.clear()
    first, second = (asyncio.create_task(shared.ask("a", work)) for _ in range(2))
    await work.began.wait()
    first.cancel()
    await asyncio.wait([first])
    work.release.set()
    assert await second == await shared.ask("a", work) == "page"
    assert len(work.tasks) == 1


@pytest.mark.parametrize("limit", ["FRESH_SECONDS", "KEPT_CHARS"])
async def test_failures_old_answers_and_too_much_text_are_not_kept(limit, monkeypatch):
    async def fail():
        raise WebError("down")

    shared, work = sharing.Shared(), Work()
    work.release.set()
    with pytest.raises(WebError):
        await shared.ask("a", fail)
    assert await shared.ask("a", work) == "page"
    monkeypatch.setattr(sharing, limit, 0)
    await shared.ask("a", work)
    assert len(work.tasks) == 2
