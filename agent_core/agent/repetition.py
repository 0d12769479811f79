"""Tells a model that is stuck in a loop from one that waits for a job by asking about it again."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent_core.common.messages import Message, ModelToolCall

MAX_COMPARED_MESSAGES = 100
MAX_COMPARED_CHARS = 500  # at each end of a result: the middle of a large one names a new file each time

_WAITING_COMMAND = re.compile(r"\bsleep[ (]+[\"']?(?:\$|[0.]*[1-9])|\b(?:kubectl|docker|aws \w+) wait\b")
_WAITING_TOOL = re.compile(r"(?<![a-z])(?:wait|poll|sleep)(?![a-z])")
_UNFINISHED = re.compile(
    r"(?<![a-z])(?<!not )(?:running|pending|queued|waiting|processing|building|starting|deploying"
    r"|provisioning|creating|in[ _-]?progress|not[ _](?:ready|done|finished|complete|yet))(?![a-z])"
    r"|\"(?:done|ready|finished|completed?)\": ?false|进行中|运行中|处理中|排队|等待|未完成"
)
# What these tools return describes no job, whatever words it has.
_SEARCHES = re.compile(r"(?:web|memory|mcp)_search|find_skill|write_todos|task")


@dataclass(frozen=True)
class Repetition:
    """Counts the latest model turns that brought nothing new."""

    loops: int = 0  # turns in a row that waited for nothing
    polls: int = 0  # turns that waited, or found a job unfinished
    has_waited: bool = False  # one of the last two turns has spent time waiting by itself


def measure(messages: Sequence[Message]) -> Repetition:
    """Count the latest turns that only repeated earlier calls, with the same result or a failure."""
    recent = _count(messages[-MAX_COMPARED_MESSAGES:])
    return _count(messages) if recent.polls else recent


def _count(messages: Sequence[Message]) -> Repetition:
    turns: list[list[tuple[ModelToolCall, Message]]] = []
    calls: dict[str, ModelToolCall] = {}
    for message in messages:
        if message.role == "user":
            turns, calls = [], {}
        elif message.role == "assistant":
            calls = {call.id: call for call in message.calls}
            turns.append([])
        elif message.call_id in calls:
            turns[-1].append((calls[message.call_id], message))
    seen: set[tuple[str, str, str]] = set()
    loops = polls = 0
    for turn in turns:
        keys = {_comparable(*pair) for pair in turn}
        if not keys <= seen:
            loops = polls = 0
        elif any(_waits(*pair) or _finds_unfinished(*pair) for pair in turn):
            loops, polls = 0, polls + 1
        else:
            loops += 1
        seen |= keys
    return Repetition(loops, polls, bool(polls) and any(_waits(*pair) for t in turns[-2:] for pair in t))


def _comparable(call: ModelToolCall, result: Message) -> tuple[str, str, str]:
    """Return a call and its result without the progress line, which a looping model often rewords."""
    arguments = json.dumps({**json.loads(call.arguments), "description": ""}, sort_keys=True)
    return call.name, arguments, "" if result.failed else _ends(result)


def _ends(result: Message) -> str:
    return f"{result.text[:MAX_COMPARED_CHARS]}\n{result.text[-MAX_COMPARED_CHARS:]}"


def _has_run(result: Message) -> bool:
    """Return whether a call worked, or its program ran. A probe often says "not yet" with an exit code."""
    return not result.failed or "exit code" in _ends(result).lower()


def _waits(call: ModelToolCall, result: Message) -> bool:
    arguments = json.loads(call.arguments)
    code = str(arguments.get("command") or arguments.get("code") or "")
    return _has_run(result) and bool(_WAITING_COMMAND.search(code))


def _finds_unfinished(call: ModelToolCall, result: Message) -> bool:
    if not _has_run(result) or _SEARCHES.fullmatch(call.name):
        return False
    says_so = not result.failed and _UNFINISHED.search(_ends(result).lower())  # not "Running tests... FAIL"
    return bool(_WAITING_TOOL.search(call.name) or says_so)
