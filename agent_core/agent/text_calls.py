"""Parses a reply that consists only of tool calls written as text, in a chat template's format."""

import json
import re
import secrets
from collections.abc import Mapping
from typing import Any

from agent_core.common.messages import ModelToolCall

ParsedCall = tuple[str, Any, int]  # a tool's name, its arguments, and where the call ends

_DSML = re.compile(r"(</?)[|｜]{1,2}DSML[|｜]{1,2} ?")
_BETWEEN = re.compile(
    r"(?:[\s,;]|</?(?:\w{1,16}:)?(?:tool_calls?|tool_use|function_calls?)>|\[TOOL_CALLS\]"
    r"|\[(?:END_)?TOOL_REQUEST\]|<[|｜](?:tool[_▁]call[\w▁]{0,24}|\w{1,16})[|｜]>)*"
)
_NAME = r"([\w-]{1,64})"
_OPENING = re.compile(rf'<(invoke|function)(?:=| name=)"?{_NAME}"?>\s*')
_PARAMETER = re.compile(
    rf'<parameter(?:=| name=)"?{_NAME}"?(?: string="\w+")?>\n?(.*?)\n?</parameter>\s*', re.DOTALL
)
_PAIR = re.compile(rf"\s*<arg_key>{_NAME}</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_NAME_FIRST = re.compile(
    rf"(?:functions\.)?{_NAME}(?::\d+)?\s*"
    r"(?:\[ARGS\]|<[|｜]tool[_▁](?:sep|call_argument_begin)[|｜]>|(?=<arg_key>))\s*"
)
_DECODER = json.JSONDecoder(strict=False)  # code is often written with real line breaks


def parse_calls(text: str, tools: Mapping[str, object]) -> list[ModelToolCall]:
    """Return the calls if the whole text is complete calls to `tools`, and otherwise none.

    Values in XML stay strings here, and are converted later by the tool's schema.
    """
    text, found, at = _DSML.sub(r"\1", text), [], 0
    try:
        while (at := _skip_separators(text, at)) < len(text):
            for name, arguments, end in _parse_next(text, at):
                given = _DECODER.decode(arguments) if isinstance(arguments, str) else arguments
                if not (isinstance(name, str) and name in tools and isinstance(given, dict)):
                    return []
                written = json.dumps(given, ensure_ascii=False, allow_nan=False).encode().decode()
                found.append(ModelToolCall(f"call_{secrets.token_hex(8)}", name, written))
                at = end
    except (ValueError, RecursionError):
        return []
    return found


def _skip_separators(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _parse_next(text: str, at: int) -> list[ParsedCall]:
    if opening := _OPENING.match(text, at):
        arguments, at = _parse_arguments(text, opening.end(), _PARAMETER)
        if not (closing := re.compile(rf"\s*</{opening[1]}>").match(text, at)):
            raise ValueError("The call is not closed.")
        return [(opening[2], arguments, closing.end())]
    if named := _NAME_FIRST.match(text, at):
        arguments, at = _parse_arguments(text, named.end(), _PAIR)
        if not text.startswith("{", named.end()) and not text[at:].lstrip().startswith("</tool_call>"):
            raise ValueError("The call is not closed.")
        return [(named[1], arguments, at)]
    value, at = _DECODER.raw_decode(text, at)
    return [
        (*_name_and_arguments(one), at) for one in (value if value and isinstance(value, list) else [value])
    ]


def _parse_arguments(text: str, at: int, pattern: re.Pattern[str]) -> tuple[Any, int]:
    if text.startswith("{", at):
        return _DECODER.raw_decode(text, at)
    values = {}
    while pair := pattern.match(text, at):
        values[pair[1]], at = pair[2], pair.end()
    return values, at


def _name_and_arguments(call: Any) -> tuple[Any, Any]:
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not isinstance(call, dict):
        raise ValueError("This is not a call.")
    keys = (key for key in ("arguments", "parameters", "args", "input") if key in call)
    return call.get("name") or call.get("tool"), call.get(next(keys, "arguments"))
