"""This machine's clock is not the database server's."""

import asyncio
import time

import pytest

from agent_core.db.database import Database
from bot.app import bootstrap, leader
from bot.app.settings import load_settings
from tests.stage import ANA, PATIENCE


@pytest.mark.parametrize("skew", [-3600, 3600])
async def test_a_stored_time_is_waited_for_by_the_servers_clock(database_url, monkeypatch, skew):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + skew)
    async with Database(database_url) as db:
        stored = await db.run(lambda tx: tx.now)
        assert stored <= db.now() <= real()


async def test_a_machine_whose_clock_is_behind_still_sends_what_was_put_off(stage, monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    await stage.start(CHITAL_SANDBOX="none")
    stage.telegram.throttle(1)
    assert "telegram:11" in await stage.ask(ANA, "/whoami")
    assert stage.rows("SELECT 1 FROM outbox WHERE not_before > 0")


async def test_a_leader_that_wakes_from_a_suspend_steps_down(stage, monkeypatch):
    for name, seconds in {"LOCK_SECONDS": 3700, "TERM_SECONDS": 3600, "RENEW_SECONDS": 0.05}.items():
        monkeypatch.setattr(leader, name, seconds)
    settings, real, story = load_settings(stage.env, stage.folder), time.clock_gettime, []
    bootstrap.open_data_folder(settings)

    async def job(in_charge):
        if story:
            return 0
        await asyncio.sleep(0.2)
        monkeypatch.setattr(time, "clock_gettime", lambda clock: real(clock) + 7200)
        story.append(in_charge())
        return await asyncio.Future()

    assert await asyncio.wait_for(leader.lead(settings, job), PATIENCE) == 0
    assert story == [False]
