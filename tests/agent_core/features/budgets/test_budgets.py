"""Budgets: checked before every model call, warned of once, and extended by an admin."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from agent_core.features.memory import extraction
from agent_core.runs import leases
from tests.agent_core.agent.team import call, configure, hello_works, is_sub_agent, task, turn
from tests.fakes.model import MODEL_NAME, Reply
from tests.staff import presses, says
from tests.stage import ADMIN, ANA, BEN, GROUP, results, script


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


def costing(tokens, text="", *calls, delay=0.0):
    """A reply for which the provider counts exactly so many tokens."""
    made = [
        {"index": n, "id": f"c{n}", "function": {"name": c.name, "arguments": c.arguments}}
        for n, c in enumerate(calls)
    ]
    choice = {"delta": {"content": text, "tool_calls": made}, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens - 1, "completion_tokens": 1}
    return Reply(raw=[{"choices": [choice], "usage": usage}], delay=delay)


def endless(request):
    step = len(results(request)) + 1
    return costing(100, f"Step {step}.", call("write_file", path=f"{step}.txt", content="x"))


async def start(stage, respond, config=None, **budgets):
    configure(stage, {"budgets": {scope: {"tokens": n} for scope, n in budgets.items()}, **(config or {})})
    stage.model.respond = respond
    await stage.start()


def spent(stage):
    return stage.rows("SELECT SUM(input_tokens + output_tokens) FROM usage")[0][0]


def count(stage, chat, words):
    return sum(words in text for text in stage.texts(chat))


async def test_a_spent_budget_pauses_the_work_and_two_admins_extend_it_once(stage):
    stage.env["CHITAL_ADMINS"] += ",telegram:2"
    await start(stage, endless, chat_per_day=500)
    answer = await says(stage, ANA, "work", GROUP)

    assert (len(stage.model.requests), spent(stage)) == (5, 500)
    assert "used 80% of its daily budget of 500 tokens" in answer
    assert "Step 5." in answer
    assert f"resets at {datetime.now(UTC) + timedelta(1):%Y-%m-%d} 00:00 UTC" in answer
    card = await stage.sees(GROUP, "Budget #1:")
    assert "admin" in await presses(stage, ANA, card, "Extend")

    await stage.restart()
    assert "daily budget of 500 tokens is spent" in await says(stage, BEN, "and me", GROUP)
    assert "0 tokens left of 500 tokens" in await says(stage, BEN, "/usage", GROUP)
    assert (len(stage.model.requests), count(stage, GROUP, "Budget #1:")) == (5, 1)

    stage.telegram.press(card, "Extend", user=2)
    assert "extended budget #1 by 500 tokens" in await presses(stage, ADMIN, card, "Extend")
    assert "extended already" in await says(stage, ADMIN, "/extend 1", GROUP)
    assert not card.keyboard
    assert "budget of 1,000 tokens is spent" in await says(stage, ANA, "continue", GROUP)
    assert "Step 10." in stage.texts(GROUP)[-1]
    assert count(stage, GROUP, "% of") == 1
    assert stage.rows("SELECT arguments FROM audit WHERE action = '/extend' AND outcome = 'done'") == [
        ("#1 chat_per_day +500 tokens",)
    ]
    stage.model.respond = lambda request: costing(10, "hello")
    assert await says(stage, ANA, "in another chat") == "hello"


async def test_a_persons_budget_follows_them_but_a_group_learns_no_figure(stage):
    await start(stage, lambda request: costing(437, "fine"), person_per_day=1000)
    await says(stage, ANA, "one")
    warned = await says(stage, ANA, "two", GROUP)
    assert "running low" in warned
    assert "87" not in warned
    await says(stage, ADMIN, "/whoami")  # or Telegram would not let the bot write to them
    assert "126 tokens left of 1,000 tokens" in await says(stage, ANA, "/usage")
    seen = await says(stage, ANA, "/usage", GROUP)
    assert "436 tokens in" in seen
    assert not any(figure in seen for figure in ("126", "872", "874"))

    await says(stage, ANA, "three")
    assert "is spent" in await says(stage, ANA, "four")
    assert "is spent" in await says(stage, ANA, "/compact")
    assert await says(stage, BEN, "mine") == "fine"
    await presses(stage, ADMIN, await stage.sees(ADMIN, "Budget #1:"), "Extend", ADMIN)
    await stage.sees(ANA, "has extended budget #1")
    assert "1,000 tokens left" in await says(stage, ANA, "/usage")
    assert await says(stage, ANA, "continue") == "fine"


async def test_a_new_day_resets_the_budget_and_voids_its_card(stage):
    await start(stage, endless, person_per_day=100)
    await says(stage, ANA, "work")
    stage.rows("UPDATE usage SET at = at - 86400")
    stage.rows("UPDATE budget_stops SET day = '2020-01-01'")
    assert "needs no extension" in await says(stage, ADMIN, "/extend 1")
    assert "There is no budget #7" in await says(stage, ADMIN, "/extend 7")
    assert "/extend 2" in await says(stage, ANA, "continue")
    assert len(stage.model.requests) == 2


async def test_extending_a_run_budget_enlarges_the_next_run_alone(stage):
    await start(stage, endless, run=200)
    assert "budget of 200 tokens is spent" in await says(stage, ANA, "work")
    await says(stage, ADMIN, "/extend 1")
    assert "budget of 200 tokens is spent" in await says(stage, BEN, "work")
    assert "budget of 400 tokens is spent" in await says(stage, ANA, "continue")
    assert "budget of 200 tokens is spent" in await says(stage, ANA, "continue")
    assert spent(stage) == 1000


async def test_money_is_counted_at_the_models_prices(stage):
    prices = {"input_per_million": 1000, "output_per_million": 1000, "currency": "EUR"}
    model = {"name": "m", "model": MODEL_NAME, "base_url": stage.model.base_url, "pricing": prices}
    del stage.env["CHITAL_MODEL"]
    await start(stage, endless, {"models": [model], "budgets": {"run": {"cost": 0.25}}})
    assert "budget of 0.2500 EUR is spent" in await says(stage, ANA, "work")
    assert len(stage.model.requests) == 3


async def test_twenty_parallel_runs_overshoot_by_at_most_one_call_each(stage):
    users = range(100, 120)
    everyone = asyncio.Event()

    async def together(request):
        if len(stage.model.requests) == len(users):
            everyone.set()
        await everyone.wait()
        return endless(request)

    await start(stage, together, person_per_day=2500)
    for chat in users:
        stage.telegram.say(-chat, "@chital_bot work", user=ANA)
    await stage.settled()

    assert spent(stage) == 100 * len(stage.model.requests)
    assert 2500 <= spent(stage) < 2500 + 20 * 100
    assert stage.rows("SELECT DISTINCT outcome FROM runs") == [("limited",)]
    assert sum(count(stage, chat, "running low") for chat in stage.telegram.chats) == 1


async def test_twelve_sub_agents_overshoot_by_one_call_together(stage):
    def respond(request):
        if is_sub_agent(request):
            return replace(endless(request), delay=0.05)
        return costing(100, "", *(task(f"part{n}") for n in range(12)))

    await start(stage, respond, run=250)
    answer = await says(stage, ANA, "work")
    assert spent(stage) == 300
    assert (answer.count("reached a limit"), answer.count("is spent")) == (12, 1)
    await hello_works(stage, ANA)


async def test_sub_agents_work_side_by_side_while_the_budget_has_room(stage):
    everyone = asyncio.Event()

    async def respond(request):
        if not is_sub_agent(request):
            return "done" if results(request) else turn(*(task(f"part{n}") for n in range(4)))
        if stage.model.in_flight == 4:
            everyone.set()
        await everyone.wait()
        return "ready"

    await start(stage, respond, run=500_000)
    assert (await says(stage, ANA, "work")).endswith("done")


async def test_failed_calls_spend_the_budget_and_end_the_retries(stage):
    await start(stage, lambda request: Reply("Half an ans", break_off=True), run=100)
    assert "is spent" in await says(stage, ANA, "work")
    assert len(stage.model.requests) == 1 and spent(stage) > 100


@pytest.mark.parametrize(
    ("respond", "config"),
    [(lambda request: costing(100), {}), (endless, {"max_steps": 1})],
    ids=["the second try after an empty reply", "the wrap-up at a limit"],
)
async def test_no_further_call_slips_past_a_spent_budget(stage, respond, config):
    await start(stage, respond, config, run=100)
    assert "is spent" in await says(stage, ANA, "work")
    assert (len(stage.model.requests), spent(stage)) == (1, 100)


async def test_a_schedule_spends_its_owners_budget(stage):
    add = call("schedule", action="add", prompt="check", cron="0 9 1 1 *")
    await start(stage, script(costing(50, "", add), costing(50, "set")), person_per_day=100)
    await says(stage, ANA, "every year")
    await says(stage, ANA, "/schedules run 1")
    await stage.sees(ANA, "is spent")
    assert len(stage.model.requests) == 2


async def test_learning_waits_for_the_next_day(stage, monkeypatch):
    monkeypatch.setattr(leases, "LEARNING_DELAY_SECONDS", 0.05)
    monkeypatch.setattr(extraction, "POLL_SECONDS", 0.05)
    await start(stage, lambda request: costing(100, "noted"), person_per_day=100)
    await says(stage, ANA, "I always deploy with Helm")
    midnight = (datetime.now(UTC) + timedelta(1)).replace(hour=0, minute=0, second=0, microsecond=0)
    await stage.until(lambda: stage.rows("SELECT learn_at FROM conversations") == [(midnight.timestamp(),)])
    assert len(stage.model.requests) == 1

    stage.model.respond = lambda request: costing(30, '{"facts": []}')
    stage.rows("UPDATE usage SET at = at - 86400")
    stage.rows("UPDATE conversations SET learn_at = 1")
    await stage.until(lambda: spent(stage) == 130)


async def test_without_a_budget_nothing_is_checked_and_the_providers_time_is_kept(stage, monkeypatch):
    for method in ("check", "record"):
        monkeypatch.setattr(f"agent_core.features.budgets.tracker.BudgetTracker.{method}", None)
    await start(stage, script(turn(call("write_todos", todos=[])), costing(100, "fine", delay=0.05)))
    assert await says(stage, ANA, "work") == "fine"
    assert stage.rows("SELECT seconds FROM usage ORDER BY id")[1][0] >= 0.04
