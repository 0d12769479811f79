"""Assembles a reply from a Chat Completions stream, without making an object of each token."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic_core import from_json

from agent_core.messages import Call, Message
from agent_core.models.faults import classify
from agent_core.models.spec import ModelError, ModelSpec, Reply, Usage, estimate_tokens
from agent_core.models.thinking import Speech
from agent_core.models.wire import Wire

LONGEST = 64 * 2**20  # bytes on the wire, of which a token takes some 250
IMAGE_TOKENS = 1000  # in an estimate
_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_BROKE_OFF = ("", "error", "abort", "network_error", "insufficient_system_resource")  # as finish reasons


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class ReplyBuilder:
    def __init__(self, speech: Speech, alive: Callable[[], None]) -> None:
        """`alive` is called when the model has written something: keep-alives do not count."""
        self.done = False  # the server has said that nothing follows
        self._speech, self._alive = speech, alive
        self._buffer = bytearray()
        self._size = 0
        self._text: list[str] = []  # with any thinking that is in it
        self._passed_on = 0
        self._grew = False
        self._reasoning: list[str] = []
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int | None, _PartialCall] = {}
        self._usage: dict[str, Any] = {}
        self._finish = ""

    @property
    def finished(self) -> bool:
        return bool(self._finish)

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the response."""
        self._size += len(data)
        if self._size > LONGEST:
            raise ModelError("refused", f"its reply ran past {LONGEST // 2**20} MB")
        if b"\n" not in data or (self._buffer or data)[:1] == b"{":  # the latter does not stream
            self._buffer += data
            return
        lines = (bytes(self._buffer) + data if self._buffer else data).split(b"\n")
        self._buffer[:] = lines.pop()
        for line in lines:
            if line[:5] == b"data:" and (payload := line[5:].strip()):
                if payload == b"[DONE]":
                    self._finish, self.done = self._finish or "stop", True
                else:
                    self._take_json(payload)
        self._pass_on()

    def add(self, chunk: dict[str, Any]) -> None:
        self._take(chunk)
        self._pass_on()

    def build(self, spec: ModelSpec, messages: Wire, tools: Sequence[dict[str, Any]]) -> Reply:
        """The request is for an estimate, should the provider have given no counts."""
        if self._buffer.lstrip().startswith(b"{"):
            self._take_json(self._buffer)
            self._finish = self._finish or ("stop" if self._grew else "")
            self._pass_on()
        elif self._buffer:
            self.feed(b"\n")
        if self._finish in _BROKE_OFF:
            raise ModelError("unavailable", "its reply broke off before the end")
        text, cut_off = whole(self._speech.finish()), self._finish == "length"
        if self._finish == "content_filter" and not text:
            raise ModelError("refused", "its content filter held the reply back")
        calls: dict[str, Call] = {}
        for partial in self._calls:
            call_id = partial.id if partial.id and partial.id not in calls else f"call_{secrets.token_hex(8)}"
            calls[call_id] = _complete(whole(call_id), partial, cut_off and partial is self._calls[-1])
        reasoning = whole("".join(self._reasoning)) if calls else ""  # only a tool loop needs it back
        message = Message("assistant", text, calls=[*calls.values()], reasoning=reasoning)
        return Reply(message, self._counted(spec) or self._estimated(spec, messages, tools), cut_off)

    def _pass_on(self) -> None:
        if self._grew:
            self._alive()
            text, self._passed_on, self._grew = self._text[self._passed_on :], len(self._text), False
            self._speech.feed("".join(text))

    def _take_json(self, payload: bytes | bytearray) -> None:
        try:
            try:
                chunk = from_json(payload)
            except ValueError:  # the slower parser takes half a character too
                chunk = json.loads(payload)
            self._take(chunk)
        except (ValueError, AttributeError, TypeError, LookupError, RecursionError) as error:
            raise ModelError("unavailable", "its reply is not in the Chat Completions format") from error

    def _take(self, chunk: dict[str, Any]) -> None:
        if error := chunk.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else None
            raise classify(status, json.dumps(chunk, ensure_ascii=False), {})
        choice = choices[0] if (choices := chunk.get("choices")) else {}
        if usage := chunk.get("usage") or choice.get("usage"):  # Kimi's is in the choice
            self._usage = dict(usage)
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or choice.get("message") or {}
        if text := delta.get("content") or delta.get("refusal"):
            self._text.append(text if isinstance(text, str) else text_of(text))
            self._grew = True
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._reasoning.append(reasoning if isinstance(reasoning, str) else "")
            self._grew = True
        for call in delta.get("tool_calls") or ():
            self._take_call(call)
            self._grew = True

    def _take_call(self, delta: dict[str, Any]) -> None:
        function = delta.get("function") or {}
        call_id, name = str(delta.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = self._by_index.get(index := delta.get("index"))
        if call and call_id and not name and call_id != call.id:
            call = next((other for other in self._calls if other.id == call_id), call)
        if call is None or (name and call.name and _is_another(call, call_id, name, arguments, index)):
            call = self._by_index[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, name or call.name
        if arguments:
            call.arguments.append(arguments)
        if isinstance(extra := delta.get("extra_content"), dict):
            call.extra["extra_content"] = extra

    def _counted(self, spec: ModelSpec) -> Usage | None:
        usage = self._usage
        if not (read := _count(usage, "prompt_tokens")):
            return None
        cached = _count(usage.get("prompt_tokens_details"), "cached_tokens")
        cached = cached or _count(usage, "prompt_cache_hit_tokens") or _count(usage, "cached_tokens")
        # Thinking is paid for as output, but some count it only in the total.
        written = max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read)
        return spec.usage(read, cached, written)

    def _estimated(self, spec: ModelSpec, messages: Wire, tools: Sequence[dict[str, Any]]) -> Usage:
        read = estimate_tokens(json.dumps([*tools], ensure_ascii=False))
        for turn in messages:
            calls = (call["function"]["arguments"] for call in turn.get("tool_calls", ()))
            text = "".join([text_of(turn["content"]), turn.get("reasoning_content", ""), *calls])
            read += 4 + estimate_tokens(text) + IMAGE_TOKENS * images_in(turn)
        pieces = (piece for call in self._calls for piece in (call.name, *call.arguments))
        return spec.usage(read, 0, estimate_tokens("".join([*self._text, *self._reasoning, *pieces])), True)


def whole(text: str) -> str:
    """JSON can spell half a character, and a stream can end a chunk between the halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_of(content: str | list[Any] | None) -> str:
    if isinstance(content, str):
        return content
    parts = ({"text": part} if isinstance(part, str) else part for part in content or ())
    return "".join(part.get("text") or "" for part in parts if part.get("type", "text") == "text")


def images_in(turn: dict[str, Any]) -> int:
    content = turn.get("content")
    return sum(part["type"] == "image_url" for part in content) if isinstance(content, list) else 0


def _count(counts: object, key: str) -> int:
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 < count < 2**31 else 0


def _is_another(call: _PartialCall, call_id: str, name: str, arguments: str, index: int | None) -> bool:
    """Some servers give every call the same index, or none, and some no id. Some repeat the name."""
    if call_id:
        return call_id != call.id
    if name != call.name:
        return True
    if not (call.arguments and call.arguments[-1].endswith("}")):
        return False
    return (arguments.startswith("{") or (index is None and not arguments)) and not _problem(
        "".join(call.arguments)
    )


def _complete(call_id: str, call: _PartialCall, cut_off: bool) -> Call:
    name = call.name if _TOOL_NAME.fullmatch(call.name) else "unnamed"
    arguments = whole("".join(call.arguments)).strip() or ("" if cut_off else "{}")
    if (problem := _problem(arguments)) and cut_off:
        problem = "they were cut off at the limit on output; send less in one call"
    return Call(call_id, name, "{}" if problem else arguments, problem, call.extra)


def _problem(arguments: str) -> str:
    try:
        found = json.loads(arguments, parse_constant=_no_number)
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data"):
            return "more follows the first JSON object; send exactly one for each call"
        return f"they are not valid JSON, or were cut off ({error})"
    return "" if isinstance(found, dict) else "they are not a JSON object"


def _no_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")
