"""Polling a job is told from a loop."""

import json
import random

import pytest

from agent_core.agent import repetition, run_limits
from agent_core.common.messages import Message, ModelToolCall
from tests.agent_core.agent.team import call
from tests.stage import ANA, script


def turn(name, result, *, failed=False, **arguments):
    return [
        Message("assistant", "", calls=[ModelToolCall("c", name, json.dumps(arguments))]),
        Message("tool", result, call_id="c", failed=failed),
    ]


POLLS = [
    turn("bash", "0", command="sleep 30; wc -l < done"),
    turn("bash", "[Exit code 1]", failed=True, command="sleep 5 && test -f done"),
    turn("python", "None", code="time.sleep(0.5); print(state())"),
    turn("ci__get_run", '{"status": "IN_PROGRESS"}', id=7),
    turn("runbook", "任务进行中", runbook="job"),
]
LOOPS = [
    turn("bash", "0", command="sleep 0; wc -l < done"),
    turn("bash", "nginx is not running", command="status"),
    turn("bash", "Error: refused", failed=True, command="sleep 5"),
    turn("bash", "Running tests\nFAIL\n[Exit code 1]", failed=True, command="npm test"),
    turn("web_search", "Running shoes", query="shoes"),
    turn("ci__get_run", '{"status": "failed"}', id=7),
]


@pytest.mark.parametrize("one", POLLS + LOOPS)
def test_a_repeated_turn_is_a_poll_or_a_loop(one):
    found = repetition.measure(one * 71 if one in POLLS else one * 6)
    assert (found.polls, found.loops) == ((70, 0) if one in POLLS else (0, 5))


def test_no_mix_of_repeated_turns_goes_on_for_ever():
    chance = random.Random(1)
    for _ in range(20):
        messages = [message for one in POLLS + LOOPS for message in one]
        for _ in range(run_limits.MAX_UNCHANGED_POLLS * run_limits.STOP_AFTER_REPEATED_TURNS):
            messages += chance.choice(POLLS[:1] + LOOPS[:2])
            found = repetition.measure(messages)
            if found.loops >= run_limits.STOP_AFTER_REPEATED_TURNS:
                break
            if found.polls >= run_limits.MAX_UNCHANGED_POLLS:
                break
        else:
            pytest.fail("It was never stopped")


async def test_a_job_is_polled_until_it_is_done_but_not_for_ever(stage, monkeypatch):
    monkeypatch.setattr(run_limits, "MAX_POLL_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(run_limits, "MAX_UNCHANGED_POLLS", 9)
    poll = call("bash", command="echo >> polls; [ $(wc -l < polls) = 9 ] && echo done || echo pending")
    stage.model.respond = script(*[poll] * 9, "The job is done.")
    await stage.start()

    assert await stage.ask(ANA, "wait for the job") == "The job is done."
    assert "You are repeating" not in stage.model.requests[-1].text()

    stage.model.respond = script(poll)
    assert "I checked 9 times and nothing changed" in await stage.ask(ANA, "and the next")
