import json
import re

import pytest

from agent_core.llm.spec import ModelError
from tests.fakes.model import Reply


def calling(call_id, **extra):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": "{}"}, **extra}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


HISTORY = [
    {"role": "system", "content": "Be good."},
    {"role": "user", "content": "One"},
    {"role": "user", "content": [{"type": "text", "text": "Two"}]},
    calling("functions.f:0", extra_content={"google": {"thought_signature": "real"}})
    | {"reasoning_content": "Hm"},
    {"role": "tool", "tool_call_id": "functions.f:0", "content": ""},
    calling("functions.f:0"),
    {"role": "tool", "tool_call_id": "functions.f:0", "content": "result"},
    {"role": "system", "content": "Late."},
    {"role": "user", "content": "Three"},
]


def turns(request):
    return [turn for turn in request.messages if turn["role"] == "assistant"]


def calls(request):
    return [call for turn in turns(request) for call in turn.get("tool_calls", ())]


def signatures(request):
    return [
        call.get("extra_content", {}).get("google", {}).get("thought_signature") for call in calls(request)
    ]


def order(request):
    return "".join(turn["role"][0] for turn in request.messages)


# What a provider says, and what it wants instead
RULES = {
    "The `reasoning_content` in the thinking mode must be passed back to the API.": lambda r: (
        turns(r)[0].get("reasoning_content") == "Hm"
        and all(turn.get("reasoning_content") for turn in turns(r))
    ),
    "property 'reasoning_content' is unsupported": lambda r: "reasoning_content" not in json.dumps(r.body),
    "Function call is missing a thought_signature in functionCall parts.": lambda r: (
        signatures(r) == ["real", "skip_thought_signature_validator"]
    ),
    "Extra inputs are not permitted: tool_calls.0.extra_content": lambda r: not any(signatures(r)),
    "Unknown parameter: 'stream_options'": lambda r: "stream_options" not in r.body,
    "'max_tokens' is not supported. Use 'max_completion_tokens' instead.": lambda r: (
        "max_tokens" not in r.body and r.body["max_completion_tokens"] == 9
    ),
    "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.": lambda r: (
        len({call["id"] for call in calls(r) if re.fullmatch("[a-zA-Z0-9]{9}", call["id"])}) == 2
    ),
    "Unexpected role 'user' after role 'tool'": lambda r: order(r) == "suatatau",
    "System message must be at the beginning.": lambda r: "s" not in order(r)[1:],
    "System role not supported": lambda r: order(r) == "uatatau",
    "invalid message content type: <nil>": lambda r: all(turn["content"] is not None for turn in r.messages),
    "The message with role 'tool' must not be empty": lambda r: all(turn["content"] for turn in r.messages),
}


def strict(*refusals):
    return lambda request: next(
        (Reply(said, status=400) for said in refusals if not RULES[said](request)), "ok"
    )


@pytest.mark.parametrize("refusals", [*([said] for said in RULES), [*RULES][1::3]], ids=range(len(RULES) + 1))
async def test_a_known_refusal_is_mended_and_remembered(caller, refusals):
    caller.open(caller.spec(options={"max_tokens": 9}))
    caller.server.respond = strict(*refusals)
    for _ in range(2):
        await caller.ask(HISTORY)

    assert [request.status for request in caller.server.requests] == [400] * len(refusals) + [200, 200]
    assert all(
        words in caller.server.requests[-1].text() for words in ("good", "One", "Two", "Late", "Three")
    )


async def test_a_mend_that_does_not_help_is_forgotten(caller):
    caller.open()
    caller.server.respond = lambda _: Reply("reasoning_content, stream_options: all bad", status=400)
    with pytest.raises(ModelError, match="all bad"):
        await caller.ask(HISTORY)

    caller.server.respond = lambda _: "ok"
    await caller.ask(HISTORY)
    first, _, _, last = caller.server.requests
    assert last.body == first.body


async def test_a_stale_signature_is_replaced_for_that_request_alone(caller):
    caller.open()
    stale = Reply("Thought signature is not valid", status=400)
    caller.server.respond = lambda request: stale if "real" in signatures(request) else "ok"
    await caller.ask(HISTORY)

    caller.server.respond = lambda _: "ok"
    await caller.ask(HISTORY)
    assert signatures(caller.server.requests[-1])[0] == "real"
