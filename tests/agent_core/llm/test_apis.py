"""What must hold on Chat Completions, Responses and Messages alike, and the choice between them."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from agent_core.common.messages import Message, ModelToolCall
from agent_core.llm import chat_format
from agent_core.llm.endpoints import first_api
from agent_core.llm.spec import ModelError, ModelSpec, Pricing
from tests.fakes.model import APIS, Reply, ToolCall

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "f", "description": "Does it.", "parameters": PARAMETERS}}]
START = [{"role": "system", "content": "Be good. " * 2000}, {"role": "user", "content": "hi"}]
PICTURE = "data:image/png;base64,iVBORw0KGgo="
TWO_CALLS = Reply(
    "Looking.", [ToolCall("f", {"n": 1}), ToolCall("f", {"n": 2})], reasoning="Hm.", chunk_chars=3
)

on_every_api = pytest.mark.parametrize("api", APIS)


def answered(messages, reply):
    results = (Message("tool", f"result {call.arguments}", call_id=call.id) for call in reply.message.calls)
    return chat_format.extend(messages, [reply.message, *results], {}, {})


def reasoning(request):
    return [turn.get("reasoning_content") for turn in request.messages if turn["role"] == "assistant"]


@on_every_api
async def test_parallel_calls_their_results_and_the_reasoning_make_a_round_trip(caller, api):
    caller.open(caller.spec(api=api))
    caller.server.respond = lambda _: TWO_CALLS
    reply = await caller.ask(START, TOOLS)
    assert reply.message.text == caller.draft == "Looking."
    assert [json.loads(call.arguments) for call in reply.message.calls] == [{"n": 1}, {"n": 2}]
    assert reply.usage.input_tokens > 4000 and reply.usage.output_tokens and not reply.usage.estimated

    await caller.ask(answered(START, reply), TOOLS)
    second = caller.server.requests[-1]
    assert (second.api, second.stored, reasoning(second)) == (api, False, ["Hm."])
    assert (second.text("assistant"), second.text("tool")) == ("Looking.", 'result {"n": 1}\nresult {"n": 2}')
    assert second.tools[0]["function"]["parameters"] == PARAMETERS
    assert [request.status for request in caller.server.requests] == [200, 200]


@on_every_api
async def test_images_and_empty_results_are_accepted(caller, api):
    caller.open(caller.spec(api=api))
    said = [
        Message("assistant", "", calls=[ModelToolCall("functions.f:0", "f", "{}")]),
        Message("tool", "", call_id="functions.f:0", images=["a.png"]),
    ]
    await caller.ask(chat_format.extend(START, said, {}, {"a.png": PICTURE}), TOOLS)
    [request] = caller.server.requests
    assert request.messages[-1]["content"][-1]["image_url"]["url"] == PICTURE


@pytest.mark.parametrize("spare", APIS)
@on_every_api
async def test_a_fallback_takes_over_in_mid_task_and_never_gets_the_others_reasoning(caller, api, spare):
    caller.open(caller.spec("main", api=api, fallbacks=("spare",)), caller.spec("spare", api=spare))
    signed = replace(TWO_CALLS, tool_calls=[ToolCall("f", {"n": 1}, signature="sealed")])
    caller.server.respond = lambda _: signed
    messages = answered(START, await caller.ask(START, TOOLS))

    caller.server.respond = lambda request: Reply("Gone", status=402) if request.model == "main" else "Done."
    assert (await caller.ask(messages, TOOLS)).message.text == "Done."
    taken_over = caller.server.requests[-1]
    assert (taken_over.api, reasoning(taken_over), taken_over.text("tool")) == (
        spare,
        [None],
        'result {"n": 1}',
    )
    assert caller.asked == ["main", "main", "spare"] and "sealed" not in str(taken_over.body)


@on_every_api
@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        (Reply("Bad key", status=401), "key", "Bad key"),
        (Reply("Not in your region", status=403), "forbidden", "Not in your region"),
        (Reply("The prompt is too long", status=400), "too_long", "too long"),
        (Reply("Overloaded", status=529), "unavailable", "Overloaded"),
        (Reply("Half", break_off=True), "unavailable", ""),
        (Reply("Late", delay=60), "unavailable", "idle_timeout"),
    ],
    ids=["key", "region", "long", "busy", "broken", "silent"],
)
async def test_a_failure_has_its_cause(caller, api, reply, cause, words):
    caller.open(caller.spec(api=api, idle_timeout=0.3 if reply.delay else 60))
    caller.server.respond = lambda _: reply
    with pytest.raises(ModelError, match=words or None) as caught:
        await caller.ask(patience=0)
    assert caught.value.cause == cause and len(caller.server.requests) <= 1


@pytest.mark.parametrize(
    ("api", "limit", "filtered"),
    [
        ("chat", "length", "content_filter"),
        ("chat", "MAX_TOKENS", "SAFETY"),
        ("chat", "model_length", "sensitive"),
        ("responses", "max_output_tokens", "content_filter"),
        ("anthropic", "max_tokens", "refusal"),
    ],
)
async def test_an_ending_that_is_not_normal_is_reported(caller, api, limit, filtered):
    caller.open(caller.spec(api=api))
    found = []
    for finish in ("", limit, filtered):
        caller.server.respond = lambda _, finish=finish: Reply("Half a", finish=finish)
        reply = await caller.ask()
        found.append((reply.message.text, reply.cut_off, reply.stop_reason))
    assert found == [("Half a", False, ""), ("Half a", True, ""), ("Half a", False, filtered)]


@on_every_api
@pytest.mark.extra_body("temperature")  # Anthropic's types no longer have it, but its older models do
async def test_a_refused_sampling_option_is_dropped_for_good(caller, api):
    caller.open(caller.spec(api=api, options={"temperature": 0.2, "max_tokens": 900, "seed": 1}))
    refusal = Reply("Unsupported parameter: 'temperature' is not supported with this model.", status=400)
    caller.server.respond = lambda request: refusal if "temperature" in request.body else "ok"
    for _ in range(2):
        await caller.ask()
    assert [request.status for request in caller.server.requests] == [400, 200, 200]
    assert 900 in caller.server.requests[-1].body.values()


@on_every_api
async def test_an_empty_reply_goes_to_the_fallback(caller, api):
    caller.open(caller.spec("main", api=api, fallbacks=("spare",)), caller.spec("spare"))
    caller.server.respond = lambda request: "" if request.model == "main" else "Here."
    assert (await caller.ask(may_be_empty=True)).usage.model == "main"
    assert (await caller.ask()).message.text == "Here."


async def test_claude_reads_the_cache_of_the_step_before_and_each_part_has_its_price(caller):
    caller.open(caller.spec(api="anthropic", pricing=Pricing(1e6, 0, 1e5, cache_write=1.25e6)))
    many = Reply(tool_calls=[ToolCall("f", {"n": n}) for n in range(15)], reasoning="Hm.")
    caller.server.respond = lambda _: many
    messages, replies = START, []
    for _ in range(3):
        replies.append(await caller.ask(messages, TOOLS))
        messages = answered(messages, replies[-1])

    first, second, third = (request.usage for request in caller.server.requests)
    assert second["cache_read_input_tokens"] == first["cache_creation_input_tokens"] > 4000
    assert (
        third["cache_read_input_tokens"]
        == first["cache_creation_input_tokens"] + second["cache_creation_input_tokens"]
    )
    assert replies[1].usage.cost == pytest.approx(
        second["input_tokens"]
        + second["cache_read_input_tokens"] / 10
        + second["cache_creation_input_tokens"] * 1.25
    )


async def test_counts_that_come_only_at_the_start_of_a_message_are_kept(caller):
    counts = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 70}
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": counts,
    }
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    caller.open(caller.spec(api="anthropic"))
    caller.server.respond = lambda _: Reply(raw=events)
    usage = (await caller.ask()).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (75, 70, 9)


async def test_thinking_from_before_an_edit_is_given_up_once_and_later_thinking_still_goes_back(caller):
    caller.open(caller.spec(api="anthropic"))
    caller.server.respond = lambda _: TWO_CALLS
    messages = answered(START, await caller.ask(START, TOOLS))
    messages[0] = {"role": "system", "content": "Be better."}

    messages = answered(messages, await caller.ask(messages, TOOLS))
    await caller.ask(messages, TOOLS)
    assert [request.status for request in caller.server.requests] == [200, 400, 200, 200]
    assert reasoning(caller.server.requests[-1]) == [None, "Hm."]


@pytest.mark.parametrize(
    ("code", "cause"),
    [("invalid_prompt", "refused"), ("image_too_large", "refused"), ("server_error", "unavailable")],
)
async def test_a_responses_stream_that_fails_for_good_is_not_retried(caller, code, cause):
    caller.open(caller.spec(api="responses"))
    response = {"id": "r", "object": "response", "created_at": 1, "model": "main", "status": "failed"}
    response |= {"output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    failed = {"type": "response.failed", "response": response | {"error": {"code": code, "message": "No."}}}
    caller.server.respond = lambda _: Reply(raw=[failed])
    with pytest.raises(ModelError, match=code) as caught:
        await caller.ask(patience=0)
    assert caught.value.cause == cause


async def test_an_unknown_claude_may_write_a_long_reply_unless_it_refuses_that(caller):
    caller.open(caller.spec(api="anthropic"))
    refusal = Reply("max_tokens: 32000 > 8192, which is the maximum allowed number of tokens", status=400)
    caller.server.respond = lambda request: refusal if request.body["max_tokens"] > 8192 else "ok"
    for _ in range(2):
        await caller.ask()
    assert [request.body["max_tokens"] for request in caller.server.requests] == [32000, 4096, 4096]


async def test_claudes_options_reach_it_in_its_own_form(caller):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    options = {
        "max_completion_tokens": 2000,
        "extra_body": {"thinking": thinking},
        "default_headers": {"X-A": "b"},
    }
    caller.open(caller.spec(api="anthropic", options=options))
    await caller.ask()
    [request] = caller.server.requests
    assert (request.body["max_tokens"], request.body["thinking"]) == (2000, thinking)
    assert (request.headers["x-a"], request.headers["x-api-key"]) == ("b", "made-up")
    assert "cache_control" not in str(request.body)


@pytest.mark.parametrize(
    ("url", "key", "api"),
    [
        ("https://api.openai.com/v1", "sk-1", "responses"),
        ("https://api.anthropic.com/v1", "k", "anthropic"),
        ("https://api.deepseek.com/anthropic", "k", "anthropic"),
        ("https://gateway.example/v1", "sk-ant-1", "anthropic"),
        ("https://api.deepseek.com/v1", "sk-1", "chat"),
    ],
)
def test_the_server_and_the_key_choose_the_first_api(url, key, api):
    assert first_api(ModelSpec("m", "m", url, key)) == api
    assert first_api(ModelSpec("m", "m", url, key, api="chat")) == "chat"


async def test_a_refusal_that_names_responses_moves_there_for_good(caller):
    caller.server.chat_refuses_tools = True
    caller.open(caller.spec(options={"reasoning_effort": "low"}))
    for _ in range(2):
        await caller.ask(START, TOOLS)
    assert [request.api for request in caller.server.requests] == ["chat", "responses", "responses"]
    assert caller.server.requests[-1].body["reasoning"] == {"effort": "low"}


async def test_an_api_that_was_set_is_never_left(caller):
    caller.server.chat_refuses_tools = True
    caller.open(caller.spec(api="chat"))
    with pytest.raises(ModelError, match="/v1/responses"):
        await caller.ask(START, TOOLS)


@on_every_api
async def test_a_server_with_one_api_is_found_whatever_the_key_suggests(caller, api):
    caller.server.apis = {api}
    caller.open(caller.spec(api_key="made-up" if api == "anthropic" else "sk-ant-made-up"))
    assert (await caller.ask(START, TOOLS)).message.text == "ok"


async def test_a_server_with_none_of_them_is_reported_by_the_first(caller):
    caller.server.apis = set()
    caller.open()
    with pytest.raises(ModelError, match="404"):
        await caller.ask()


@pytest.mark.parametrize(("path", "api"), [("/openai/deployments/ours", "chat"), ("/openai", "responses")])
async def test_azure_gets_its_version_and_its_header(caller, path, api):
    caller.open(caller.spec(api=api, base_url=f"{caller.server.url}{path}?api-version=2025-04-01-preview"))
    await caller.ask()
    [request] = caller.server.requests
    assert (request.query, request.headers["api-key"]) == ({"api-version": "2025-04-01-preview"}, "made-up")


def test_the_vendors_packages_are_not_loaded_until_they_are_used():
    check = "import sys, agent_core.agent.agent; print({'openai', 'anthropic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "set()\n"
