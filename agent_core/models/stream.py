"""Assembles a reply from a Chat Completions stream, without making an object of each token."""

import json
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from agent_core.messages import Call, Message
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.models.spec import Reply as Reply

LONGEST = 64 * 2**20  # bytes on the wire, of which a token takes some 250
_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)


class ReplyBuilder:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._size = 0
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int | None, _PartialCall] = {}
        self._usage: dict[str, Any] = {}
        self._finish = ""

    def feed(self, data: bytes) -> str:
        """Take the next bytes of the stream, and return the text that they add."""
        self._size += len(data)
        if self._size > LONGEST:
            raise ModelError("refused", f"its reply ran past {LONGEST // 2**20} MB")
        self._buffer += data
        if b"\n" not in data:
            return ""
        known = len(self._text)
        *lines, self._buffer = self._buffer.split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (payload := line[5:].strip()):
                if payload == b"[DONE]":
                    self._finish = self._finish or "stop"
                else:
                    self.take(payload)
        return "".join(self._text[known:])

    def take(self, payload: bytes | bytearray) -> None:
        """One chunk, or the whole body from a server that does not stream."""
        try:
            chunk = json.loads(payload)
            if error := chunk.get("error"):
                raise ModelError(
                    "unavailable", str(error.get("message") if isinstance(error, dict) else error)
                )
            self._usage = chunk.get("usage") or self._usage
            for choice in (chunk.get("choices") or ())[:1]:
                self._finish = choice.get("finish_reason") or self._finish
                delta = choice.get("delta") or choice.get("message") or {}
                if text := delta.get("content"):
                    self._text.append(text)
                if reasoning := delta.get("reasoning_content"):
                    self._reasoning.append(reasoning)
                for call in delta.get("tool_calls") or ():
                    self._take_call(call)
        except (ValueError, AttributeError, TypeError) as error:
            raise ModelError("unavailable", "its reply is not in the Chat Completions format") from error

    def _take_call(self, delta: dict[str, Any]) -> None:
        # Some servers give no index, or the same one for every call: a new id is a new call.
        call, call_id = self._by_index.get(delta.get("index")), delta.get("id")
        function = delta.get("function") or {}
        if call is None or (call_id and call_id != call.id and function.get("name")):
            call = self._by_index[delta.get("index")] = _PartialCall(call_id or "")
            self._calls.append(call)
        call.name = function.get("name") or call.name
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := delta.get("extra_content"):
            call.extra["extra_content"] = extra

    def build(self, spec: ModelSpec) -> Reply:
        self.feed(b"\n")
        if not self._finish:
            raise ModelError("unavailable", "its reply broke off before the end")
        calls: dict[str, Call] = {}
        for partial in self._calls:
            call_id = partial.id if partial.id and partial.id not in calls else f"call_{secrets.token_hex(8)}"
            calls[call_id] = _complete(call_id, partial)
        reasoning = whole("".join(self._reasoning)) if calls else ""  # only a tool loop needs it back
        message = Message(
            "assistant", whole("".join(self._text)), calls=[*calls.values()], reasoning=reasoning
        )
        read, written = (int(self._usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
        return Reply(message, spec.usage(read, 0, written), cut_off=self._finish == "length")


def whole(text: str) -> str:
    """JSON can spell half a character, and a stream can end a chunk between the halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _complete(call_id: str, call: _PartialCall) -> Call:
    name = call.name if _TOOL_NAME.fullmatch(call.name) else "unnamed"
    arguments = whole("".join(call.arguments)).strip() or "{}"
    try:
        problem = "" if isinstance(json.loads(arguments), dict) else "they are not a JSON object"
    except (ValueError, RecursionError) as error:
        problem = f"they are not valid JSON, or were cut off ({error})"
    return Call(call_id, name, "{}" if problem else arguments, problem, call.extra)
