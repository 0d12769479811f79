"""Works around providers' refusals by changing the request. Each fix returns a new request body.

A body has the form of Chat Completions for every API. The client of another API translates it afterwards.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from agent_core.llm.chat_format import ChatMessages

Json = dict[str, Any]

PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # from Gemini


@dataclass(frozen=True)
class Quirk:
    """A kind of refusal, and the change to the request that avoids it."""

    topic: str  # a model has one quirk of each topic at most
    pattern: str  # matches the text of the refusal
    fix: Callable[[Json], Json]
    lasting: bool = True  # it is applied to later requests too


def apply_quirks(body: Json, quirks: Iterable[Quirk]) -> Json:
    for quirk in quirks:
        body = quirk.fix(body)
    return body


def matching_quirks(refusal: str, *, chat: bool) -> list[Quirk]:
    """Return the quirks that a refusal points to. `chat` says that the API is Chat Completions."""
    known = (*COMMON_QUIRKS, *CHAT_QUIRKS) if chat else COMMON_QUIRKS
    return [quirk for quirk in known if re.search(quirk.pattern, refusal, re.I | re.S)]


def _without(fields: Json, key: str) -> Json:
    return {name: value for name, value in fields.items() if name != key}


def _dropped(option: str) -> Callable[[Json], Json]:
    def drop(body: Json) -> Json:
        extra = {"extra_body": _without(body["extra_body"], option)} if "extra_body" in body else {}
        return _without(body, option) | extra

    return drop


def _renamed(old: str, new: str) -> Callable[[Json], Json]:
    return lambda body: {new if name == old else name: value for name, value in body.items()}


def _each_turn(change: Callable[[Json], Json], *roles: str) -> Callable[[Json], Json]:
    return lambda body: (
        body | {"messages": [change(m) if m["role"] in roles else m for m in body["messages"]]}
    )


def _each_call(change: Callable[[int, Json], Json]) -> Callable[[Json], Json]:
    def change_turn(turn: Json) -> Json:
        calls = [change(*numbered) for numbered in enumerate(turn.get("tool_calls", ()))]
        return turn | {"tool_calls": calls} if calls else turn

    return _each_turn(change_turn, "assistant")


def _signed(position: int, call: Json) -> Json:
    """Add a placeholder signature to a turn's first call, which is the only one that Gemini signs."""
    return (
        call
        if position or "google" in call.get("extra_content", ())
        else call | {"extra_content": PLACEHOLDER_SIGNATURE}
    )


def _signed_again(position: int, call: Json) -> Json:
    return _signed(position, _without(call, "extra_content"))


def _with_reasoning(turn: Json) -> Json:
    return turn if turn.get("reasoning_content") else turn | {"reasoning_content": " "}  # "" counts as none


def _filled(filler: str) -> Callable[[Json], Json]:
    return _each_turn(lambda turn: turn | {"content": turn.get("content") or filler}, "assistant", "tool")


def _renumbered(body: Json) -> Json:
    """Replace call ids with nine letters and digits, which every provider accepts.

    The ids follow the calls' positions, so a cached prefix stays the same.
    """
    turns, count, ids = [], 0, {}
    for turn in body["messages"]:
        if calls := turn.get("tool_calls"):
            ids = {call["id"]: f"c{number:08}" for number, call in enumerate(calls, count)}
            count += len(calls)
            turn = turn | {"tool_calls": [call | {"id": ids[call["id"]]} for call in calls]}
        elif turn.get("tool_call_id") in ids:
            turn = turn | {"tool_call_id": ids[turn["tool_call_id"]]}
        turns.append(turn)
    return body | {"messages": turns}


def _alternating(body: Json) -> Json:
    turns: ChatMessages = []
    for turn in body["messages"]:
        before = turns[-1]["role"] if turns else "system"
        if turn["role"] == "system" and before != "system":
            turn = turn | {"role": "user"}
        if turns and turn["role"] == before != "tool":
            turn = turn | {"content": _joined(turns.pop()["content"], turn["content"])}
        elif (before, turn["role"]) == ("tool", "user"):
            turns.append({"role": "assistant", "content": "Noted."})
        elif (before, turn["role"]) == ("system", "assistant"):
            turns.append({"role": "user", "content": "Go on."})
        turns.append(turn)
    return body | {"messages": turns}


def _without_system(body: Json) -> Json:
    return _alternating(_each_turn(lambda turn: turn | {"role": "user"}, "system")(body))


def _joined(*contents: str | ChatMessages | None) -> str | ChatMessages:
    parts: ChatMessages = []
    for content in filter(None, contents):
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
    return "\n\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


_REQUIRED = r"(missing|must be passed|required)"
_SAMPLING = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed")

# Signed reasoning is bound to an account, and Claude's also to all that came before it in the request.
STALE_REASONING = Quirk(
    "stale reasoning",
    r"signature.{0,20}thinking|thinking.{0,80}(modified|signature)|encrypted.content|reasoning.details"
    r"|item.{0,80}(reasoning|not found)",
    _each_turn(lambda turn: _without(_without(turn, "blocks"), "reasoning_details"), "assistant"),
    lasting=False,
)
COMMON_QUIRKS = (
    *(Quirk(option, option.replace("_", ".?"), _dropped(option)) for option in _SAMPLING),
    Quirk(
        "reasoning_effort",
        r"(unsupported|unrecognized|unknown).{0,40}reasoning.effort",
        _dropped("reasoning_effort"),
    ),
    Quirk("output", r"max_tokens.{0,80}(maximum allowed|budget_tokens|range)", _dropped("max_tokens")),
    STALE_REASONING,
    Quirk("thinking", r"must start with a thinking block|expected .thinking.", _dropped("thinking"), False),
    Quirk(
        "include",
        r"encrypted content is not supported|parameter.{0,4}include",
        lambda body: body | {"include": None},
    ),
    Quirk("ids", r"(call|tool_use).{0,12}\bids?\b|call_id|tool_use_id", _renumbered),
)
CHAT_QUIRKS = (
    Quirk(
        "plain reasoning",
        r"reasoning(?!.?(content|effort|details))",
        _each_turn(lambda turn: _without(turn, "reasoning"), "assistant"),
    ),
    Quirk(
        "reasoning",
        rf"reasoning.content.{{0,60}}{_REQUIRED}|{_REQUIRED}.{{0,30}}reasoning.content",
        _each_turn(_with_reasoning, "assistant"),
    ),
    Quirk(
        "reasoning",
        rf"\A(?!.*{_REQUIRED}).*reasoning.content",
        _each_turn(lambda turn: _without(turn, "reasoning_content"), "assistant"),
    ),
    Quirk("signature", r"thought.?signature", _each_call(_signed)),
    Quirk(
        "signature", r"(invalid|corrupt).{0,12}signature|signature is not", _each_call(_signed_again), False
    ),
    Quirk("signature", r"extra_content", _each_call(lambda _, call: _without(call, "extra_content"))),
    Quirk("usage", r"stream_options|include_usage", lambda body: _without(body, "stream_options")),
    Quirk("limit", r"max_completion_tokens", _renamed("max_tokens", "max_completion_tokens")),
    Quirk("limit", r"max_completion_tokens", _renamed("max_completion_tokens", "max_tokens")),
    Quirk(
        "order",
        r"alternat|after role|consecutive|successive|in a row|system.{0,40}(first|begin)",
        _alternating,
    ),
    Quirk("order", r"(system (role|message)|developer instruction)s? (is |are )?not", _without_system),
    Quirk("content", r"content.{0,60}(null|nil|none|string|required)|null.{0,20}content", _filled("")),
    Quirk("content", r"(content|message|text).{0,60}(not be |non-|is )empty", _filled("(empty)")),
)
