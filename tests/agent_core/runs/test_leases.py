import asyncio
from datetime import UTC

import pytest

from agent_core.common.file_locks import LeaseOwner
from agent_core.common.signals import Posted
from agent_core.runs import leases, lifecycle, runner, runs, submission
from agent_core.runs.lifecycle import RunResult


def die(owner):
    """What kill -9 does: the lock goes, and the file stays."""
    owner._lock.close()


async def test_a_live_owner_is_respected_and_a_dead_one_is_not_waited_for(core):
    first, second = core.owner(), core.owner()
    conversation = await core.db.run(core.submit)
    claim = await core.claim(conversation, first)
    assert await core.claim(conversation, second) is None

    die(first)
    resumed = await core.claim(conversation, second)

    assert (resumed.run.id, resumed.run.crashes) == (claim.run.id, 1)
    assert [message.text for message in resumed.transcript.run_messages] == ["hello"]


async def test_an_owner_on_another_machine_is_not_taken_for_dead(core, tmp_path):
    conversation = await core.db.run(core.submit)
    elsewhere = LeaseOwner(tmp_path)
    await core.claim(conversation, elsewhere)
    elsewhere.close()

    assert await core.claim(conversation, core.owner()) is None


async def test_an_expired_lease_is_taken_and_its_old_holder_cannot_write(core, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    first, second = core.owner(), core.owner()
    conversation = await core.db.run(core.submit)
    old, new = await core.claim(conversation, first), await core.claim(conversation, second)

    with pytest.raises(leases.LeaseLost):
        await core.db.run(lifecycle.finish, old, RunResult("answered", "old"))
    assert await core.db.run(leases.renew, [conversation], first) == set()
    await core.db.run(lifecycle.finish, new, RunResult("answered", "new"))

    assert await core.rows("SELECT text FROM outbox") == [("new",)]


async def test_a_shutdown_does_not_count_as_a_crash(core):
    first = core.owner()
    conversation = await core.db.run(core.submit)
    await core.claim(conversation, first)
    await core.db.run(leases.release_all, first)

    assert (await core.claim(conversation, core.owner())).run.crashes == 0


async def test_a_run_whose_lease_is_taken_is_ended_and_says_nothing(core, monkeypatch):
    monkeypatch.setattr(runner, "SWEEP_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    tasks = []

    async def agent(claim):
        tasks.append(asyncio.current_task())
        await asyncio.Future()

    conversation = await core.db.run(core.submit)
    core.serve(agent)
    await core.until(lambda: tasks)

    def take(tx, owner):
        lifecycle.claim(tx, conversation, owner, UTC)
        tx.connection.exec_driver_sql("UPDATE conversations SET lease_expires_at = 1e12")

    await core.db.run(take, core.owner())

    await core.until(tasks[0].cancelled)
    assert await core.rows("SELECT state FROM runs") == [("running",)]
    assert await core.rows("SELECT text FROM outbox") == []


async def test_the_files_of_dead_owners_are_cleared_and_their_work_is_resumed(core, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3600)
    dead, alive = core.owner(), core.owner()
    await core.claim(await core.db.run(core.submit), dead)
    (core.locks / "telegram").touch()
    die(dead)

    async def agent(claim):
        return RunResult("answered", f"after {claim.run.crashes} crash")

    with core.db.signals.watching(Posted) as posted:
        core.serve(agent)
        await core.until(posted.is_set)

    assert await core.rows("SELECT text FROM outbox") == [("after 1 crash",)]
    left = {file.name for file in core.locks.iterdir()}
    assert dead.name not in left and {alive.name, "telegram"} <= left


async def test_a_stop_that_shares_a_commit_with_the_claim_does_not_wait_for_the_sweep(core, monkeypatch):
    monkeypatch.setattr(runner, "SWEEP_INTERVAL_SECONDS", 3600)
    claim = lifecycle.claim

    def claim_then_stop(tx, conversation_id, *arguments):
        claimed = claim(tx, conversation_id, *arguments)
        for run in runs.unfinished(tx, conversation_id):
            submission.stop(tx, run)
        return claimed

    monkeypatch.setattr(lifecycle, "claim", claim_then_stop)
    await core.db.run(core.submit)

    async def agent(claim):
        await asyncio.Future()

    with core.db.signals.watching(Posted) as posted:
        core.serve(agent)
        await core.until(posted.is_set)

    assert await core.rows("SELECT text FROM outbox") == [("run.stopped",)]


async def test_a_fault_in_the_agent_is_told_and_the_next_message_works(core):
    async def agent(claim):
        assert claim.transcript.run_messages[0].text != "break"
        return RunResult("answered", " ".join(entry.message.text for entry in claim.transcript.entries))

    core.serve(agent)
    for text in ("break", "hello"):
        with core.db.signals.watching(Posted) as posted:
            await core.db.run(core.submit, text)
            await core.until(posted.is_set)

    assert await core.rows("SELECT text FROM outbox") == [("run.error",), ("hello",)]
