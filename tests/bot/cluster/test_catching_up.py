import logging

from agent_core.db import pubsub, worker_status
from agent_core.runs import runner
from bot.app import application
from bot.app.settings import load_settings
from channels.platforms import PLATFORMS
from tests.stage import ANA


async def test_with_no_signal_and_a_lost_job_the_leader_still_catches_up(stage, monkeypatch, caplog):
    monkeypatch.setattr(runner, "SWEEP_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(pubsub, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(worker_status, "HEARTBEAT_TIMEOUT_SECONDS", 0.1)
    settings = load_settings(stage.env, stage.folder)
    channel = PLATFORMS["telegram"].open(settings.channels["telegram"])
    caplog.set_level(logging.WARNING)

    async with application.running(settings, [channel], threads=None, runs_agents=False):
        stage.telegram.say(ANA, "hello")
        await stage.sees(ANA, "Queued")
        await stage.until(lambda: "No worker is alive" in caplog.text)
        await stage.until(lambda: stage.rows("SELECT id FROM procrastinate_jobs"))
        [(lost,)] = stage.rows("UPDATE procrastinate_jobs SET status = 'doing' RETURNING id")
        await stage.until(lambda: stage.rows(f"SELECT id > {lost} FROM procrastinate_jobs") == [(True,)])

        stage.rows("UPDATE runs SET state = 'running'")
        await stage.until(lambda: stage.texts(ANA) and "Queued" not in stage.texts(ANA)[0])
        stage.rows(
            "WITH ended AS (UPDATE runs SET state = 'ended' RETURNING id) INSERT INTO outbox SELECT 1, 'k',"
            " rooms.id, '', '', ended.id, 'closing', 'Done.', '', '[]', '[]', '', 'en', 'pending', 0, false,"
            " 0, '', 0 FROM rooms, ended"
        )
        await stage.until(lambda: stage.texts(ANA) == ["Done."])
