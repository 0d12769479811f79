"""Each Chat Completions provider gets its reasoning back in the form that it sent."""

import pytest

from agent_core.common.messages import Message
from agent_core.llm import chat_format
from tests.fakes.model import Reply

START = [{"role": "user", "content": "hi"}]
TEXT = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
SEALED = {"type": "reasoning.encrypted", "data": "c2VhbGVk", "index": 1}
FORMS = {
    "DeepSeek": ([{"reasoning_content": "H"}, {"reasoning_content": "m"}], {"reasoning_content": "Hm"}),
    "Ollama": ([{"reasoning": "H"}, {"reasoning": "m"}], {"reasoning": "Hm"}),
    "OpenRouter": (
        [
            {"reasoning": "H", "reasoning_details": [TEXT | {"text": "H", "signature": ""}]},
            {"reasoning": "m", "reasoning_details": [TEXT | {"text": "m", "signature": None}]},
            {"reasoning_details": [TEXT | {"signature": "signed"}, SEALED]},
        ],
        {"reasoning_details": [TEXT | {"text": "Hm", "signature": "signed"}, SEALED]},
    ),
}


async def after_a_plain_answer(caller, deltas):
    chunks = [{"choices": [{"delta": delta}]} for delta in (*deltas, {"content": "Hello."})]
    caller.server.respond = lambda _: Reply(raw=[*chunks, b"data: [DONE]\n\n"])
    return chat_format.extend(START, [(await caller.ask(START)).message, Message("user", "more")], {}, {})


@pytest.mark.parametrize("provider", FORMS)
async def test_it_goes_back_to_its_model_and_to_no_other(caller, provider):
    deltas, fields = FORMS[provider]
    caller.open(caller.spec("main", fallbacks=("spare",)), caller.spec("spare"))
    messages = await after_a_plain_answer(caller, deltas)

    caller.server.respond = lambda request: Reply("Gone", status=402) if request.model == "main" else "ok"
    await caller.ask(messages)
    own, other = (request.body["messages"][1] for request in caller.server.requests[1:])
    assert (own, other) == (other | fields, {"role": "assistant", "content": "Hello."})


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("Ollama", "property 'reasoning' is unsupported"),
        ("OpenRouter", "Invalid `signature` in `thinking` block"),
    ],
)
async def test_reasoning_that_is_refused_is_left_out(caller, provider, refusal):
    caller.open()
    messages = await after_a_plain_answer(caller, FORMS[provider][0])
    caller.server.respond = lambda request: (
        Reply(refusal, status=400) if "reason" in str(request.body) else "ok"
    )
    assert (await caller.ask(messages)).message.text == "ok"
