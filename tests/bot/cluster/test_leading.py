import asyncio
import contextlib
import itertools

import pytest

from bot.app import bootstrap, leader
from bot.app.settings import load_settings
from bot.cli import launch
from bot.settings import SettingsError


async def test_a_leader_that_cannot_renew_ends_its_work_before_anybody_leads_again(
    stage, cluster, monkeypatch
):
    for name, seconds in {"LOCK_SECONDS": 2.5, "TERM_SECONDS": 1.5, "RENEW_SECONDS": 0.05}.items():
        monkeypatch.setattr(leader, name, seconds)
    settings, story = load_settings(stage.env, stage.folder), []
    bootstrap.open_data_folder(settings)

    async def job(in_charge):
        story.append(in_charge())
        try:
            await asyncio.Future()
        finally:
            story.append(in_charge())

    rivals = [asyncio.create_task(leader.lead(settings, job)) for _ in range(2)]
    try:
        await stage.until(lambda: story and len(list(stage.home.glob("locks/owner-*"))) == 2)
        await asyncio.to_thread(cluster.stop)
        await stage.until(lambda: not story[-1])
        await asyncio.to_thread(cluster.start)
        await stage.until(lambda: story[-1])

        assert all(one != next_one for one, next_one in itertools.pairwise(story))
        assert not any(rival.done() for rival in rivals)
    finally:
        for rival in rivals:
            rival.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await rival


async def test_on_sqlite_there_are_no_workers_and_no_second_copy(tmp_path, monkeypatch):
    settings = load_settings({"HOME": str(tmp_path), "CHITAL_HOME": str(tmp_path / "data")}, tmp_path)
    monkeypatch.setattr(launch, "_start_log", lambda *_, **__: None)
    monkeypatch.setattr(launch, "_on_terminal", lambda: True)
    monkeypatch.setattr(launch, "chat", lambda *_, **__: launch.serve(settings))

    with pytest.raises(SettingsError, match="`chital worker` needs PostgreSQL"):
        await launch.run_worker(settings)
    with pytest.raises(SettingsError, match="--no-worker` needs PostgreSQL"):
        await launch.serve(settings, runs_agents=False)
    with pytest.raises(SettingsError, match="On SQLite only one can"):
        await launch.serve(settings)
