import itertools
from types import SimpleNamespace

import pytest

from agent_core.agent import answer, run_limits
from agent_core.common.workspace import OUTPUTS_DIR
from tests.agent_core.agent.team import (
    asked_by,
    call,
    hello_works,
    is_sub_agent,
    reports,
    task,
    team,
    turn,
)
from tests.fakes.model import Reply
from tests.fakes.telegram_records import File
from tests.stage import ANA, BEN, results, script

SEARCH = call("memory_search", query="x")
PLAN = call(
    "write_todos",
    todos=[{"content": "Gather", "status": "completed"}, {"content": "Write", "status": "pending"}],
)


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


def afresh(request):
    """A call that this agent has not made before."""
    return call("memory_search", query=str(len(results(request))))


def sixty_steps(request):
    if "Call no tool" in request.text("user") and not request.text("user").endswith("continue"):
        return f"I did {len(results(request))}."
    return afresh(request) if len(results(request)) < 60 else "All sixty."


async def test_a_model_that_goes_round_in_circles_is_warned_and_then_stopped(stage):
    await stage.start()
    tries, big = itertools.count(), call("read_file", path="big")
    stage.model.respond = script(call("write_file", path="big", content="x" * 14_000), "ok")
    await stage.ask(ANA, "prepare")
    for step in (
        call("read_file", path="missing"),
        SEARCH,
        lambda _: call("memory_search", query="x", description=f"Try {next(tries)}"),
        turn(*[big] * 4),  # each result names the file that holds the rest of it
    ):
        stage.model.respond = script(step)
        stage.model.requests.clear()

        assert "kept repeating the same calls" in await stage.ask(ANA, "work")

        assert len(stage.model.requests) == 6
        assert "You are repeating" in stage.model.requests[3].messages[-1]["content"]
        await hello_works(stage, ANA)


async def test_a_call_that_is_repeated_between_real_steps_is_no_loop(stage):
    steps = [step for _ in range(8) for step in (afresh, call("read_file", path="missing"))]
    stage.model.respond = script(*steps, "done")
    await stage.start()

    assert await stage.ask(ANA, "work") == "done"


async def test_a_sub_agent_in_a_loop_is_stopped_and_the_rest_go_on(stage):
    stage.model.respond = team([turn(task("a"), task("b")), "All done."], a=[SEARCH])
    await stage.start()

    assert "“a” reached a limit" in await stage.ask(ANA, "work")

    looping, other = reports(stage)
    assert (len(asked_by(stage, "a")), other["status"]) == (6, "completed")
    assert "kept repeating" in looping["summary"]


@pytest.mark.parametrize(("limit", "value"), [("STEPS", 12), ("TOKENS", 15_000)])
async def test_one_cap_covers_a_run_and_its_sub_agents(stage, limit, value):
    lead = [turn(PLAN, *map(task, "abc")), afresh]
    stage.model.respond = lambda request: afresh(request) if is_sub_agent(request) else script(*lead)(request)
    await stage.start(**{f"CHITAL_MAX_{limit}": str(value)})

    shown = await stage.ask(ANA, "work")

    assert f"limit of {value:,} {limit.lower()}" in shown and shown.count("reached a limit") == 3
    assert "✅ Gather\n▫️ Write" in shown
    spent = [
        1 if limit == "STEPS" else tokens
        for (tokens,) in stage.rows("SELECT input_tokens + output_tokens FROM usage ORDER BY id")
    ]
    assert sum(spent[:-4]) < value <= sum(spent)  # three calls may be under way, and the lead sums up
    await hello_works(stage, ANA)


async def test_a_restart_gives_no_fresh_allowance(stage):
    stage.model.respond = script(afresh, afresh, afresh, Reply("late", delay=300))
    await stage.start(CHITAL_MAX_STEPS="5")
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: len(stage.model.requests) == 4)
    stage.model.respond = sixty_steps

    await stage.restart()

    await stage.sees(ANA, "I did 5.")


async def test_a_long_task_finishes_by_default_and_can_be_continued_at_a_limit(stage):
    stage.model.respond = sixty_steps
    await stage.start()
    assert await stage.ask(ANA, "work") == "All sixty."
    await stage.restart(CHITAL_MAX_STEPS="20")
    await stage.ask(ANA, "/new")

    shown = await stage.ask(ANA, "work")

    assert shown.startswith("I did 20.") and "limit of 20 steps" in shown and "“continue”" in shown
    await stage.restart(CHITAL_MAX_STEPS="41")
    assert await stage.ask(ANA, "continue") == "All sixty."


async def test_a_run_is_paused_when_its_time_is_up(stage, monkeypatch):
    def an_hour_passes(request):
        monkeypatch.setattr(run_limits, "time", SimpleNamespace(monotonic=lambda: request.at + 3600))
        return SEARCH

    stage.model.respond = script(an_hour_passes, "So far, little.")
    await stage.start(CHITAL_MAX_MINUTES="60")

    shown = await stage.ask(ANA, "work")

    assert shown.startswith("So far, little.") and "limit of 60 minutes" in shown


async def test_an_empty_answer_is_asked_for_again_and_never_kept(stage):
    await stage.start()
    stage.model.respond = script(SEARCH, "")
    assert "gave no answer" in await stage.ask(ANA, "work")
    assert len(stage.model.requests) == 3

    path = f"{OUTPUTS_DIR}/a.txt"
    delivery = turn(call("write_file", path=path, content="A"), call("present_files", filepaths=[path]))
    stage.model.respond = script(SEARCH, delivery, "")
    assert await stage.ask(ANA, "a file, then") == ""
    assert len(stage.files(ANA)) == 1 and len(stage.model.requests) == 5

    await hello_works(stage, ANA)
    spoken = [message for message in stage.model.requests[-1].messages if message["role"] == "assistant"]
    assert [(message["content"], "tool_calls" in message) for message in spoken] == [(None, True)] * 2


async def test_a_run_that_is_left_out_after_its_tools_ran_says_so(stage, monkeypatch):
    await stage.start()
    write, refusal = call("write_file", path="f", content="x"), Reply("Unsuitable content", status=400)
    for steps, warned in ([refusal], False), ([write, refusal], True):
        stage.model.respond = script(*steps)
        assert ("part of it may have been done" in await stage.ask(ANA, "work")) == warned
        await hello_works(stage, ANA)

    monkeypatch.setattr(answer, "build_result", lambda *_: 1 / 0)
    stage.model.respond = script(write, "done")
    assert "part of it may have been done" in await stage.ask(ANA, "work")


async def test_a_model_that_only_describes_its_calls_is_told_once_to_make_them(stage):
    stage.model.respond = lambda request: "Step 1: use `read_file`."
    await stage.start()

    assert await stage.ask(ANA, "chart this", file=File("a.csv", b"1")) == "Step 1: use read_file."
    assert ["nothing ran" in request.text() for request in stage.model.requests] == [False, True]
    await stage.ask(BEN, "which tool reads files?")
    assert len(stage.model.requests) == 3


@pytest.mark.parametrize(
    "text", ['{"name": "read_file", "arguments": {}}', "Sending it.\npresent_files:\n- a.txt"]
)
async def test_a_call_written_as_text_is_not_taken_for_the_answer(stage, text):
    stage.model.respond = lambda request: "done" if "nothing ran" in request.text() else text
    await stage.start()

    assert await stage.ask(ANA, "go") == "done"
    stage.model.respond = lambda request: f"{text}\n\nIt has been sent."
    assert "was not run" in await stage.ask(BEN, "go")
