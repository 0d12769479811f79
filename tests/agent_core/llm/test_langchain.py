import asyncio
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from agent_core.common.messages import Message
from agent_core.llm import chat_format
from agent_core.llm.spec import ModelError
from tests.fakes.model import Reply, ToolCall

TOOLS = [{"type": "function", "function": {"name": "f", "description": "", "parameters": {"type": "object"}}}]
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "signed", "index": 0}


class Plain(BaseChatModel):
    """It neither streams nor takes tools."""

    model: str
    script: Any
    _llm_type = "test"

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("<think>plan</think>Plain."))])


class Streaming(Plain):
    def bind_tools(self, tools):
        return self.bind(tools=tools)

    async def _astream(self, messages, *_, tools=(), **__):
        async for fields in self.script(messages, tools):
            yield ChatGenerationChunk(message=AIMessageChunk(**{"content": ""} | fields))


def own(caller, kind, script=None, **fields):
    return caller.spec("own", use=f"{__name__}:{kind}", options={"script": script}, **fields)


async def test_a_tool_round_keeps_signed_thinking_and_never_completes_cut_arguments(caller):
    seen = []

    async def script(messages, tools):
        seen.append((messages, tools))
        yield {"content": [THOUGHT, {"type": "text", "text": "Looking.", "index": 1}]}
        yield {"tool_call_chunks": [{"index": 0, "id": "a", "name": "f", "args": '{"n":'}]}
        yield {
            "tool_call_chunks": [
                {"index": 0, "args": "1}"},
                {"index": 1, "id": "b", "name": "f", "args": '{"n":"r'},
            ]
        }
        counts = {
            "input_tokens": 9,
            "output_tokens": 2,
            "total_tokens": 11,
            "input_token_details": {"cache_read": 4},
        }
        yield {"usage_metadata": counts, "response_metadata": {"stop_reason": "max_tokens"}}

    caller.open(own(caller, "Streaming", script))
    start = [{"role": "user", "content": "hi"}]
    reply = await caller.ask(start, TOOLS)
    good, cut = reply.message.calls
    assert (caller.draft, good.arguments, reply.cut_off) == (
        "Looking.",
        '{"n":1}',
        True,
    ) and "cut off" in cut.problem
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.estimated) == (9, 4, False)

    await caller.ask(
        chat_format.extend(start, [reply.message, Message("tool", "7", call_id="a")], {}, {}), TOOLS
    )
    (_, said, result, _), tools = seen[1]
    assert (said.content[0], said.tool_calls[0]["args"], result.content, tools) == (
        THOUGHT,
        {"n": 1},
        "7",
        TOOLS,
    )


async def test_a_class_that_does_not_stream(caller):
    caller.open(own(caller, "Plain"))
    reply = await caller.ask()
    assert reply.message.text == caller.draft == "Plain." and reply.usage.estimated
    with pytest.raises(ModelError, match="does not support tools"):
        await caller.ask(tools=TOOLS)


async def test_a_silent_class_meets_the_deadline(caller):
    async def script(*_):
        yield {"content": "Half"}
        await asyncio.Future()

    caller.open(
        own(caller, "Streaming", script, idle_timeout=0.05, fallbacks=("spare",)), caller.spec("spare")
    )
    assert (await caller.ask()).usage.model == "spare" and caller.draft == "ok"


@pytest.mark.parametrize(
    ("kind", "words"), [("Missing", "Missing"), ("TOOLS", "not a"), ("Plain", "script Field")]
)
async def test_a_class_that_cannot_be_set_up_says_why(caller, kind, words):
    caller.open(caller.spec(use=f"{__name__}:{kind}"))
    with pytest.raises(ModelError, match=words) as caught:
        await caller.ask()
    assert "made-up" not in str(caught.value)


async def test_a_vendors_class_leaves_retries_to_the_pool(caller):
    caller.open(caller.spec(use="langchain_openai:ChatOpenAI"))
    replies = iter([Reply("Busy", status=503), ToolCall("f", {"n": 1}), Reply("Bad key", status=401)])
    caller.server.respond = lambda _: next(replies)

    [call] = (await caller.ask(tools=TOOLS)).message.calls
    assert (call.arguments, caller.waits) == ('{"n": 1}', 1)
    with pytest.raises(ModelError) as caught:
        await caller.ask()
    assert caught.value.cause == "key"
