"""Anthropic's own SDK reads the fake's Messages, and is refused as Anthropic refuses."""

import aiohttp
import anthropic
import pytest

from tests.fakes.model import Reply, ToolCall
from tests.fakes.model_thinking import BINDING_BETA

HI = {"role": "user", "content": "hi"}
TOOL = {"name": "add", "input_schema": {"type": "object"}}
ASKED = {"model": "m", "max_tokens": 2000, "system": "Be brief", "tools": [TOOL]}
REPLY = Reply("Adding up", [ToolCall("add", {"a": 1}), ToolCall("add")], reasoning="Hm, so", chunk_chars=3)
MARK = {"cache_control": {"type": "ephemeral"}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


async def test_a_stream_adds_up_to_the_whole_answer(model, claude):
    model.respond = lambda request: REPLY
    async with claude.messages.stream(**ASKED, messages=[HI]) as stream:
        streamed = await stream.get_final_message()
    whole = await claude.messages.create(**ASKED, messages=[HI])

    for answer, request in zip((streamed, whole), model.requests, strict=True):
        thinking, words, *calls = answer.content
        assert (thinking.thinking, words.text, answer.stop_reason) == ("Hm, so", "Adding up", "tool_use")
        assert [call.input for call in calls] == [{"a": 1}, {}]
        assert answer.usage.to_dict(exclude_none=True) == request.usage
    assert streamed.content[0].signature == whole.content[0].signature


async def step(claude, messages, **how):
    """The messages, with the model's next turn and the results of its calls."""
    answer = await claude.messages.create(**ASKED, messages=messages, **how)
    content = [block.to_dict() for block in answer.content]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "3"} for call in content[2:]]
    return [*messages, {"role": "assistant", "content": content}, {"role": "user", "content": results}]


@pytest.fixture
async def history(model, claude):
    model.respond = lambda request: REPLY
    return await step(claude, [dict(HI)])


async def test_a_script_sees_messages_as_chat_completions(model, claude, history):
    await step(claude, history)

    request = model.requests[-1]
    system, user, turn, *results = request.messages
    assert request.tools == [
        {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
    ]
    assert (request.api, system, user) == ("anthropic", {"role": "system", "content": "Be brief"}, HI)
    assert (turn["content"], turn["reasoning_content"]) == ("Adding up", "Hm, so")
    assert [call["id"] for call in turn["tool_calls"]] == [result["tool_call_id"] for result in results]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda turns: turns[2]["content"].pop(), "without `tool_result` blocks"),
        (lambda turns: turns[2]["content"].insert(0, text("first")), "without `tool_result` blocks"),
        (lambda turns: turns[1]["content"].pop(), "unexpected `tool_use_id`"),
        (lambda turns: turns[1]["content"][2].update(id="functions.add:0"), "should match pattern"),
        (lambda turns: turns[1]["content"][1].update(text=""), "must be non-empty"),
        (lambda turns: turns[2]["content"].extend([text("x", **MARK)] * 5), "maximum of 4"),
        (lambda turns: turns[1]["content"][0].update(thinking="Hm"), "Invalid `signature`"),
        (lambda turns: turns[0].update(content="edited"), "bound to a different conversation"),
        (lambda turns: turns.append({"role": "assistant", "content": "So"}), "prefill"),
    ],
)
async def test_a_spoilt_history_is_refused(claude, history, spoil, words):
    spoil(history)
    with pytest.raises(anthropic.BadRequestError, match=words):
        await step(claude, history)


async def test_with_a_budget_the_open_turn_begins_with_its_thinking(claude, history):
    budget = {"type": "enabled", "budget_tokens": 1024}
    await step(claude, history, thinking=budget)
    del history[1]["content"][0]
    await step(claude, history, thinking={"type": "adaptive"})
    with pytest.raises(anthropic.BadRequestError, match="must start with a thinking block"):
        await step(claude, history, thinking=budget)


async def test_thinking_may_be_left_out_from_the_start_but_not_from_the_middle(claude, history):
    history = await step(claude, await step(claude, history))
    del history[3]["content"][0]
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        await step(claude, history)
    del history[1]["content"][0]
    await step(claude, history)


async def test_thinking_that_the_model_may_not_read_is_dropped(model, claude, history):
    await claude.messages.create(**ASKED | {"model": "another"}, messages=history)
    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    changed = ASKED | {"system": "Be long"}
    await claude.beta.messages.create(**changed, messages=history, thinking=dropping, betas=[BINDING_BETA])
    assert ["reasoning_content" in request.messages[2] for request in model.requests[1:]] == [False, False]


async def test_a_key_and_a_limit_are_required(model, model_requests):
    async def refusal(**headers):
        headers["anthropic-version"] = "2023-06-01"
        async with aiohttp.ClientSession(headers=headers) as http:
            answer = await http.post(f"{model.base_url}/messages", json={"model": "m", "messages": [HI]})
            return answer.status, (await answer.json())["error"]["message"]

    assert await refusal() == (401, "x-api-key header is required")
    assert await refusal(**{"x-api-key": "made-up"}) == (400, "max_tokens: Field required")
    model_requests.clear()


async def test_the_cache_is_read_up_to_twenty_blocks_before_a_breakpoint(claude):
    async def cached(*blocks, **how):
        messages = [{"role": "user", "content": list(blocks)}]
        usage = (await claude.messages.create(**ASKED | how, messages=messages)).usage
        return usage.cache_read_input_tokens, usage.cache_creation_input_tokens

    long = "word " * 1000
    assert await cached(text("too short", **MARK)) == (0, 0)
    read, written = await cached(text(long, **MARK))
    assert read == 0 < written
    assert await cached(text(long)) == (0, 0)
    assert await cached(text(long), **MARK) == (written, 0)
    assert (await cached(text(long), *[text("near")] * 19, **MARK))[0] == written
    assert (await cached(text(long), *[text("far")] * 20, **MARK))[0] == 0
    assert (await cached(text(long, **MARK), system="Changed"))[0] == 0


async def test_errors_and_endings_have_the_vendors_shape(model, claude):
    model.respond = lambda request: Reply("Cut", finish="max_tokens")
    assert (await claude.messages.create(**ASKED, messages=[HI])).stop_reason == "max_tokens"

    model.respond = lambda request: Reply("Overloaded", status=529)
    with pytest.raises(anthropic.APIStatusError) as caught:
        await claude.messages.create(**ASKED, messages=[HI])
    assert anthropic.types.ErrorResponse.model_validate(caught.value.body).error.type == "overloaded_error"

    model.respond = lambda request: Reply(raw=[caught.value.body])
    with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
        async with claude.messages.stream(**ASKED, messages=[HI]) as stream:
            await stream.until_done()


async def test_the_models_are_listed(model, claude):
    model.models = ["a", "b"]
    assert [entry.display_name async for entry in claude.models.list()] == ["a", "b"]
