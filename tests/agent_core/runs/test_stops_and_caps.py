import asyncio
import fcntl

import pytest

from agent_core.llm import chat_format
from agent_core.runs import runner
from agent_core.tools import executor
from tests.fakes.model import Reply, ToolCall
from tests.stage import ADMIN, ANA, BEN, last_said, results, script

shell = pytest.mark.usefixtures("needs_sandbox")

# Every process of the tree inherits the lock, so it is free only when they are all dead.
HOLD = ToolCall("bash", {"command": "exec 9> lock; flock 9; setsid sleep 300 & touch begun; sleep 300"})


@pytest.fixture(autouse=True)
def no_help_from_the_sweep(monkeypatch):
    monkeypatch.setattr(runner, "SWEEP_INTERVAL_SECONDS", 3600)


def found(stage, name):
    return list(stage.home.glob(f"conversations/*/workspace/{name}"))


async def hello_works(stage, chat=ANA):
    stage.model.respond = script("hi")
    assert await stage.ask(chat, "hello") == "hi"


@shell
async def test_stop_ends_the_process_tree_and_the_missing_results_are_filled_in(stage):
    calls = [ToolCall("bash", {"command": "echo first"}), HOLD, ToolCall("bash", {"command": "touch late"})]
    stage.model.respond = script(Reply(tool_calls=calls), "late answer")
    await stage.start()
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: found(stage, "begun"))

    await stage.ask(ANA, "/stop")

    with found(stage, "lock")[0].open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    await hello_works(stage)
    assert stage.texts(ANA) == ["Stopped.", "hi"]
    assert results(stage.model.requests[-1]) == [
        "first\n",
        chat_format.INTERRUPTED_TEXT,
        chat_format.INTERRUPTED_TEXT,
    ]
    assert not found(stage, "late")


@pytest.mark.parametrize(
    "reply",
    [Reply("late", delay=300), Reply("late " * 900, chunk_chars=5, chunk_delay=0.3)],
    ids=["mute", "slow"],
)
async def test_stop_hangs_up_on_the_model(stage, reply):
    stage.model.respond = script(reply)
    await stage.start(CHITAL_SANDBOX="none")
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: stage.model.in_flight)

    await stage.ask(ANA, "/stop")

    await stage.until(lambda: not stage.model.in_flight)
    await hello_works(stage)
    assert stage.texts(ANA) == ["Stopped.", "hi"]


@shell
async def test_a_command_that_began_is_never_called_not_run(stage):
    stage.model.respond = script(HOLD, "done")
    await stage.start()
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: found(stage, "begun"))

    await stage.restart(CHITAL_SANDBOX="none")

    await stage.sees(ANA, "done")
    assert results(stage.model.requests[-1]) == [executor.UNKNOWN_OUTCOME_TEXT]


@shell
async def test_commands_past_the_cap_wait_visibly_and_can_be_stopped(stage):
    stage.model.respond = lambda request: script(
        HOLD if last_said(request) == "hold" else ToolCall("bash", {"command": "touch ran"}), "done"
    )(request)
    await stage.start(CHITAL_MAX_COMMANDS="1")
    stage.telegram.say(ANA, "hold")
    await stage.until(lambda: found(stage, "begun"))
    for chat in (BEN, ADMIN):
        stage.telegram.say(chat, "work")
    for chat in (BEN, ADMIN):
        await stage.sees(chat, "Waiting for a free sandbox")
    stage.telegram.say(BEN, "/stop")
    await stage.sees(BEN, "Stopped.")
    assert not found(stage, "ran")

    await stage.ask(ANA, "/stop")

    assert stage.texts(ADMIN) == ["done"] and len(found(stage, "ran")) == 1


async def test_runs_past_the_cap_queue_visibly_and_can_be_stopped(stage):
    go = asyncio.Event()

    async def respond(request):
        await go.wait()
        return last_said(request)

    stage.model.respond = respond
    await stage.start(CHITAL_MAX_RUNS="1", CHITAL_SANDBOX="none")
    stage.telegram.say(ANA, "first")
    await stage.until(lambda: stage.model.in_flight)
    stage.telegram.say(BEN, "second")
    stage.telegram.say(ADMIN, "third")
    await stage.sees(ADMIN, "Queued")
    stage.telegram.say(BEN, "/stop")
    await stage.sees(BEN, "Stopped.")

    go.set()
    await stage.settled()

    assert [stage.texts(chat) for chat in (ANA, BEN, ADMIN)] == [["first"], ["Stopped."], ["third"]]
    assert stage.model.peak_in_flight == 1


async def test_twenty_chats_at_once_each_get_their_own_answer(stage):
    chats, everyone = range(200, 220), asyncio.Barrier(20)

    async def together(request):
        await everyone.wait()
        return ToolCall("memory_search", {"query": last_said(request)})

    stage.model.respond = script(together, last_said)
    await stage.start(TELEGRAM_ALLOWED_USERS="*", CHITAL_SANDBOX="none")
    for chat in chats:
        stage.telegram.say(chat, f"I am {chat}")
    await stage.settled()

    assert [stage.texts(chat) for chat in chats] == [[f"I am {chat}"] for chat in chats]
