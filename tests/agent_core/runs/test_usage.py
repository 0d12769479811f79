import pytest

from tests.agent_core.agent.team import configure, task, team
from tests.fakes.model import Reply
from tests.gateway import Api
from tests.stage import ANA, BEN, GROUP, script

PRICING = {
    "currency": "CNY",
    "input_per_million": 2,
    "output_per_million": 8,
    "input_cache_hit_per_million": 0.5,
}


def counted(read, cached=0, written=100):
    """An answer with these counts, or with none if nothing was read."""
    usage = {
        "prompt_tokens": read,
        "completion_tokens": written,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    words = {"choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}]}
    return Reply(raw=[words, *[{"choices": [], "usage": usage}] * bool(read), b"data: [DONE]\n\n"])


async def usage(stage, chat, **how):
    return dict(line.partition(": ")[::2] for line in (await stage.ask(chat, "/usage", **how)).splitlines())


async def test_usage_shows_tokens_and_cost_and_a_group_sees_only_its_own(stage):
    configure(stage, {"models": [{"name": "fake-model", "pricing": PRICING}]})
    await stage.start(CHITAL_SANDBOX="none")
    assert (await usage(stage, ANA))["The last task"] == "0 tokens in (0 cached), 0 out"
    for chat, user, reply in (
        (ANA, ANA, counted(100_000, 60_000, 1_000)),
        (GROUP, ANA, counted(2_000)),
        (GROUP, BEN, counted(5_000)),
    ):
        stage.model.respond = script(reply)
        await stage.ask(chat, f"@{stage.telegram.username} work", user=user)

    private, group = await usage(stage, ANA), await usage(stage, GROUP, user=ANA)

    assert private["The last task"] == "100,000 tokens in (60,000 cached), 1,000 out, 0.1180 CNY"
    assert private["You, in 30 days"].startswith("102,000 ")
    assert group["You, in 30 days"] == "2,000 tokens in (0 cached), 100 out, 0.0048 CNY"
    assert group["This chat, in 30 days"].startswith("7,000 ") and "60,000" not in str(group)


async def test_a_task_counts_its_sub_agents_and_an_estimate_is_marked(stage):
    stage.model.respond = team([task("a"), counted(10)], a=[counted(1_000_000)])
    await stage.start(CHITAL_SANDBOX="none")
    await stage.ask(ANA, "work")
    read = 1_000_010 + stage.model.requests[0].size // 4
    assert (await usage(stage, ANA))["The last task"].startswith(f"{read:,} tokens in")

    stage.model.respond = script(counted(0))
    await stage.ask(ANA, "more")

    shown = await stage.ask(ANA, "/usage")
    assert shown.startswith("The last task: ~") and "partly estimated" in shown and "USD" not in shown


async def test_an_unknown_cost_is_never_shown_as_zero_even_beside_known_ones(stage):
    configure(stage, {"models": [{"name": "fake-model"}, {"name": "known", "model": "gpt-4.1"}]})
    stage.model.respond = lambda request: counted(100_000)
    await stage.start(CHITAL_SANDBOX="none")
    await stage.ask(ANA, "work")
    assert (await usage(stage, ANA))["The last task"].endswith("100 out, cost unknown")

    await stage.ask(ANA, "/model known")
    await stage.ask(ANA, "more")

    shown = await usage(stage, ANA)
    assert shown["The last task"].endswith("100 out, 0.2008 USD")
    assert shown["This conversation"].endswith("0.2008 USD, plus calls whose cost is unknown")
    async with Api.of(stage) as api:
        total = (await api.get("/api/usage?everybody=true"))["total"]
        windows = [model["context_window"] for model in (await api.get("/api/models"))["models"]]
    assert (total["costs"], total["unpriced_calls"]) == ({"USD": pytest.approx(0.2008)}, 1)
    assert windows[0] == 128_000 < windows[1]


async def test_a_budget_in_money_needs_no_pricing(stage):
    configure(stage, {"budgets": {"chat_per_day": {"cost": 0.1}}})
    stage.model.respond = lambda request: counted(100_000)
    await stage.start(CHITAL_SANDBOX="none", CHITAL_MODEL="gpt-4.1")
    await stage.ask(ANA, "work")

    await stage.ask(ANA, "more")

    assert any("is spent" in text and "USD" in text for text in stage.texts(ANA))
    assert len(stage.model.requests) == 1
