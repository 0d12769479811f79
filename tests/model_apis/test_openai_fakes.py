"""OpenAI's own SDK reads the fake's Chat Completions and Responses, and is refused as OpenAI refuses."""

import httpx2
import openai
import pytest

from tests.fakes.model import Reply, ToolCall

HI = {"role": "user", "content": "hi"}
SCHEMA = {"name": "add", "parameters": {"type": "object"}, "strict": False}
REPLY = Reply(
    "Adding up", [ToolCall("add", {"a": 1}), ToolCall("add", {"a": 2})], reasoning="Hm", chunk_chars=3
)
CHAT = {"model": "m", "messages": [HI], "tools": [{"type": "function", "function": SCHEMA}]}
RESPONSES = {"model": "m", "store": False, "tools": [{"type": "function", **SCHEMA}]}


async def test_a_chat_stream_adds_up_to_the_whole_answer(model, gpt):
    model.respond = lambda request: REPLY
    async with gpt.chat.completions.stream(**CHAT, stream_options={"include_usage": True}) as stream:
        streamed = await stream.get_final_completion()
    whole = await gpt.chat.completions.create(**CHAT)

    for answer, request in zip((streamed, whole), model.requests, strict=True):
        [choice] = answer.choices
        assert (choice.message.content, choice.finish_reason) == ("Adding up", "tool_calls")
        assert [call.function.arguments for call in choice.message.tool_calls] == ['{"a": 1}', '{"a": 2}']
        assert answer.usage.to_dict() == request.usage


async def test_a_responses_stream_adds_up_to_the_whole_answer(model, gpt):
    model.respond = lambda request: REPLY
    asked = RESPONSES | {"input": [HI], "reasoning": {"summary": "auto"}}
    async with gpt.responses.stream(**asked) as stream:
        events = [event async for event in stream]
        streamed = await stream.get_final_response()
    whole = await gpt.responses.create(**asked)

    grown = {event.output_index: event.snapshot for event in events if hasattr(event, "snapshot")}
    assert grown == {1: "Adding up", 2: '{"a": 1}', 3: '{"a": 2}'}
    for answer, request in zip((streamed, whole), model.requests, strict=True):
        assert [item.type for item in answer.output] == ["reasoning", "message", *["function_call"] * 2]
        assert (answer.output_text, answer.output[0].summary[0].text) == ("Adding up", "Hm")
        assert (answer.status, answer.usage.to_dict()) == ("completed", request.usage)


@pytest.fixture
async def history(model, gpt):
    """The question, the reasoning, the text, two calls and their outputs."""
    model.respond = lambda request: REPLY
    output = [item.to_dict() for item in (await gpt.responses.create(**RESPONSES, input=[HI])).output]
    results = [{"type": "function_call_output", "call_id": c["call_id"], "output": "3"} for c in output[2:]]
    return [HI, *output, *results]


async def test_a_script_sees_responses_as_chat_completions(model, gpt, history):
    await gpt.responses.create(**RESPONSES, input=history, instructions="Be brief")

    request = model.requests[-1]
    system, user, turn, *results = request.messages
    assert (request.api, request.tools) == ("responses", CHAT["tools"])
    assert (system, user) == ({"role": "system", "content": "Be brief"}, HI)
    assert (turn["content"], turn["reasoning_content"]) == ("Adding up", "Hm")
    assert [call["id"] for call in turn["tool_calls"]] == [result["tool_call_id"] for result in results]


@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [
        (lambda items: items[1].pop("encrypted_content"), 404, "Items are not persisted"),
        (lambda items: items.append({"type": "item_reference", "id": "msg_1"}), 404, "not found"),
        (lambda items: items[1].update(encrypted_content="AAAA"), 400, "could not be verified"),
        (lambda items: items.insert(2, HI), 400, "without its required following item"),
        (lambda items: items[3].update(id="call_1"), 400, "begins with 'fc'"),
        (lambda items: items.pop(), 400, "No tool output found"),
        (lambda items: items.pop(3), 400, "No tool call found"),
    ],
)
async def test_responses_refuses_a_spoilt_history(gpt, history, spoil, status, words):
    spoil(history)
    with pytest.raises(openai.APIStatusError, match=words) as caught:
        await gpt.responses.create(**RESPONSES, input=history)
    assert caught.value.status_code == status


async def test_only_its_own_model_reads_encrypted_reasoning(gpt, history):
    with pytest.raises(openai.BadRequestError) as caught:
        await gpt.responses.create(**RESPONSES | {"model": "another"}, input=history)
    assert caught.value.code == "invalid_encrypted_content"


async def test_a_response_is_stored_unless_the_request_says_no(model, gpt):
    for how in ({}, {"store": True}, {"store": False}):
        await gpt.responses.create(model="m", input="hi", **how)
    assert [request.stored for request in model.requests] == [True, True, False]


async def test_an_answer_may_end_early(model, gpt):
    model.respond = lambda request: Reply("Cut", finish="content_filter")
    assert (await gpt.chat.completions.create(**CHAT)).choices[0].finish_reason == "content_filter"
    *_, last = [event async for event in await gpt.responses.create(model="m", input="hi", stream=True)]
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "content_filter")


async def test_a_stream_may_break_off(model, gpt):
    model.respond = lambda request: Reply("Half", break_off=True)
    kinds = []
    with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
        async for event in await gpt.responses.create(model="m", input="hi", stream=True):
            kinds.append(event.type)
    assert "response.output_text.delta" in kinds
    assert "response.completed" not in kinds


async def test_tools_may_be_refused_on_chat_completions_alone(model, gpt):
    model.chat_refuses_tools = True
    with pytest.raises(openai.BadRequestError, match="use /v1/responses"):
        await gpt.chat.completions.create(**CHAT)
    assert (await gpt.chat.completions.create(model="m", messages=[HI])).choices[0].message.content == "ok"
    assert (await gpt.responses.create(**RESPONSES, input="hi")).output_text == "ok"


async def test_a_server_has_only_its_own_apis_and_models(model, gpt):
    model.apis, model.models = {"anthropic"}, ["a", "b"]
    with pytest.raises(openai.NotFoundError):
        await gpt.chat.completions.create(**CHAT)
    assert [entry.id async for entry in gpt.models.list()] == ["a", "b"]


async def test_azure_needs_its_header_and_its_query(model, gpt):
    async with openai.AsyncAzureOpenAI(azure_endpoint=model.url, api_key="made-up", api_version="v") as azure:
        await azure.chat.completions.create(**CHAT)
        await azure.responses.create(model="m", input="hi")
    assert [(request.path, request.query) for request in model.requests] == [
        ("/openai/deployments/m/chat/completions", {"api-version": "v"}),
        ("/openai/responses", {"api-version": "v"}),
    ]
    plain = gpt.with_options(base_url=f"{model.url}/openai")
    with pytest.raises(openai.NotFoundError):
        await plain.responses.create(model="m", input="hi", extra_headers={"api-key": "made-up"})
    with pytest.raises(openai.AuthenticationError):
        await plain.responses.create(model="m", input="hi", extra_query={"api-version": "v"})
