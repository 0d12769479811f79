"""Old files go by default. Recent ones, work in hand, history and memory stay."""

import glob
import os
import time
from pathlib import Path

import pytest

from agent_core.common import workspace
from bot.app import pruning
from tests.fakes.model import ToolCall
from tests.fakes.telegram import File
from tests.stage import ANA, BEN, script

OLD = 31 * pruning.DAY_SECONDS


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


def age(stage, seconds=OLD):
    """Make all that has happened so far this much older."""
    times = {"conversations": "used_at", **dict.fromkeys(("outbox", "actions", "deliverables"), "created_at")}
    for table, column in {**times, "inbox": "received_at"}.items():
        stage.rows(f"UPDATE {table} SET {column} = {column} - {seconds}")
    for file in (*stage.home.glob("sent/*"), *stage.home.glob("downloads/*")):
        os.utime(file, (time.time() - seconds,) * 2)


async def prune(stage, days=30):
    await pruning.prune(stage.app.services, days)


def uploads(stage):
    found = glob.glob("conversations/*/uploads/*", root_dir=stage.home)  # noqa: PTH207 - pathlib fails mid-deletion
    return sorted(Path(file).name for file in found)


async def send(stage, chat, name):
    return await stage.ask(chat, f"keep {name}", file=File(name, b"data"))


async def test_by_default_old_files_go_and_the_conversation_goes_on(stage):
    stage.telegram.fail(400, methods=["sendDocument"])  # so its copy is kept, to be sent again
    present = ToolCall("present_files", {"filepaths": ["/mnt/user-data/uploads/old.csv"]})
    stage.model.respond = script(present, "ok")
    await stage.start()
    await stage.ask(ANA, "/remember I like tea")
    await send(stage, ANA, "old.csv")
    (stage.home / "downloads/left-by-a-crash").touch()
    assert len(list(stage.home.glob("sent/*"))) == 1
    age(stage)
    stage.model.respond = script("ok")
    await send(stage, BEN, "recent.csv")

    await stage.restart()
    await stage.until(lambda: uploads(stage) == ["recent.csv"])

    assert not [*stage.home.glob("sent/*"), *stage.home.glob("downloads/*")]
    left = [len(stage.rows(f"SELECT 1 FROM {table}")) for table in ("inbox", "outbox", "actions")]
    assert left == [1, 1, 0]
    assert await send(stage, ANA, "new.csv") == "ok"
    assert uploads(stage) == ["new.csv", "recent.csv"]
    assert "keep old.csv" in stage.model.requests[-1].text()
    assert "I like tea" in stage.model.requests[-1].text()


@pytest.mark.parametrize("days", [0, 32])
async def test_files_are_kept_for_as_long_as_is_set(stage, days):
    await stage.start()
    await send(stage, ANA, "a.csv")
    age(stage)
    await prune(stage, days)

    assert uploads(stage) == ["a.csv"]


async def test_a_file_that_waits_to_be_sent_and_work_in_hand_are_spared(stage, monkeypatch):
    async def finish(_):
        age(stage)
        await prune(stage)
        fault.end()
        return "ok"

    monkeypatch.setattr("agent_core.tools.builtin.present_files.CONFIRMATION_TIMEOUT_SECONDS", 0)
    fault = stage.telegram.fail(502, methods=["sendDocument"])
    present = ToolCall("present_files", {"filepaths": ["/mnt/user-data/uploads/a.csv"]})
    stage.model.respond = script(present, finish)
    await stage.start()
    await send(stage, ANA, "a.csv")

    assert uploads(stage) == [file.name for file in stage.files(ANA)] == ["a.csv"]


async def test_the_upload_of_a_task_that_never_ran_is_pruned_too(stage):
    stage.telegram.say(ANA, "", file=File("a.csv", b"data"))
    stage.telegram.say(ANA, "/stop")
    await stage.start()
    await stage.until(lambda: stage.rows("SELECT 1 FROM conversations WHERE used_at > 0"))
    assert uploads(stage)
    age(stage)
    await prune(stage)

    assert not uploads(stage)


async def test_a_deletion_that_failed_is_finished_later_and_spares_newer_files(stage, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    await stage.start()
    await send(stage, ANA, "old.csv")
    age(stage)
    with monkeypatch.context() as patch:
        patch.setattr(workspace, "_clear", refuse)
        await prune(stage)
    await send(stage, ANA, "new.csv")
    await prune(stage)

    assert uploads(stage) == ["new.csv"]
