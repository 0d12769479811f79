"""Windows and prices from the installed table. A provider's own URL is only matched, and never called."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from agent_core.llm import model_facts, price_table
from agent_core.llm.model_list import list_models
from agent_core.llm.prices import Pricing
from agent_core.llm.spec import ModelSpec
from tests.fakes.model import FakeModel

CLAUDE = "claude-sonnet-4-5"


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(model_facts, "_self_hosted", {})  # a port may be used twice
    async with FakeModel() as server:
        yield server


async def completed(name, url, **settings):
    [spec] = await model_facts.with_facts([ModelSpec(name, name, url, **settings)])
    return spec


def test_every_model_costs_what_the_library_says_in_each_tier_and_period():
    calls = [
        (datetime(2025, 10, 1, 20, tzinfo=UTC), 30_000),
        (datetime(2026, 12, 1, 2, tzinfo=UTC), 200_000),
        (datetime(2027, 6, 1, 12, tzinfo=UTC), 300_000),
    ]
    compared, wrong = 0, []
    for provider in providers:
        for model in provider.models:
            entry = {"provider": "", "is_own_url": True, "window": 0, "prices": price_table.prices_of(model)}
            pricing = model_facts._facts(entry).pricing
            for at, read in calls if pricing else ():
                usage = genai_prices.Usage(
                    input_tokens=read, cache_read_tokens=9000, cache_write_tokens=4000, output_tokens=700
                )
                theirs = model.calc_price(usage, provider, genai_request_timestamp=at).total_price
                compared += 1
                if pricing.cost(read, 9000, 4000, 700, at.timestamp()) != pytest.approx(float(theirs)):
                    wrong.append((provider.id, model.id, at))
    assert not wrong
    assert compared > 3000


@pytest.mark.parametrize("name", [CLAUDE, f"anthropic/{CLAUDE}"])
async def test_a_gateway_gets_the_facts_of_the_model_behind_it(server, name):
    server.models = [name]
    spec = await completed(name, server.base_url)
    usage = spec.usage(100_000, 60_000, 1000, cache_written=30_000)
    assert (spec.context_window, usage.currency) == (200_000, "USD")
    assert usage.cost == pytest.approx((10_000 * 3 + 60_000 * 0.3 + 30_000 * 3.75 + 1000 * 15) / 1e6)


@pytest.mark.parametrize("engine", ["ollama_window", "vllm_window"])
async def test_a_local_server_gets_no_hosted_facts_for_a_famous_name(server, engine):
    server.models = [CLAUDE]
    setattr(server, engine, 8192)
    spec = await completed(CLAUDE, server.base_url)
    assert (spec.window_source, spec.usage(10, 0, 10).cost) == ("default", None)
    assert "price is unknown" in model_facts.describe(spec)


async def test_a_server_that_lists_nothing_keeps_the_smaller_window(server):
    server.models = []
    large, small = await completed(CLAUDE, server.base_url), await completed("gpt-4", server.base_url)
    assert (large.context_window, small.context_window, large.pricing.input) == (128_000, 8192, 3)
    assert (await completed("deepseek-r1:8b", server.base_url)).pricing is None


async def test_the_settings_outrank_the_table_one_fact_at_a_time(server):
    own = Pricing(1, 2, 0.5, "EUR", cache_write=4)
    priced = await completed(CLAUDE, server.base_url, pricing=own)
    sized = await completed(CLAUDE, server.base_url, context_window=9000, window_source="settings")
    assert (priced.context_window, priced.usage(3_000_000, 10**6, 0, cache_written=10**6).cost) == (
        200_000,
        5.5,
    )
    assert (sized.context_window, sized.pricing.input) == (9000, 3)


async def test_a_window_that_includes_the_output_leaves_room_for_it(server):
    spec = await completed("gpt-5", server.base_url)
    assert spec.context_window == 400_000
    assert spec.max_input_tokens <= 400_000 - 128_000


def test_a_providers_own_url_gives_its_own_price_and_an_unknown_name_none():
    groq, maker, unknown = model_facts.look_up(
        [
            ModelSpec("", "openai/gpt-oss-120b", "https://api.groq.com/openai/v1"),
            ModelSpec("", "openai/gpt-oss-120b", "http://127.0.0.1:9/v1"),
            ModelSpec("", "fake-model", "http://127.0.0.1:9/v1"),
        ]
    )
    assert (groq.pricing.provider, maker.pricing.provider, unknown) == ("Groq", "OpenAI", None)


@pytest.mark.parametrize("can_start_python", [True, False])
def test_the_table_is_read_here_only_if_no_other_process_can(monkeypatch, can_start_python):
    read_here, entry_of = [], price_table.entry_of
    monkeypatch.setattr(model_facts, "_table", {})
    monkeypatch.setattr(price_table, "entry_of", lambda *key: read_here.append(key) or entry_of(*key))
    if not can_start_python:
        monkeypatch.setattr(sys, "executable", str(Path(__file__).with_name("absent")))
    [found] = model_facts.look_up([ModelSpec("", CLAUDE, "http://127.0.0.1:9/v1")])
    assert (found.window, bool(read_here)) == (200_000, not can_start_python)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
async def test_models_are_listed_with_chat_models_first(server, api):
    server.models = ["text-embedding-3", "big", "bad\x1b[2J", "big-tts", "small"]
    names = await list_models(ModelSpec("", "", server.base_url, "key", api=api))
    assert names == ["big", "small", "text-embedding-3", "big-tts"]
    assert await list_models(ModelSpec("", "", f"{server.url}/elsewhere", api=api)) == []
