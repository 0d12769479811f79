"""Judges request bodies by the parameter types of the vendors' own SDKs."""

import functools
import importlib
import json
import warnings
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

TYPES = {
    "chat": "openai.types.chat.completion_create_params.CompletionCreateParams",
    "responses": "openai.types.responses.response_create_params.ResponseCreateParams",
    "anthropic": "anthropic.types.message_create_params.MessageCreateParams",
    "anthropic beta": "anthropic.types.beta.message_create_params.MessageCreateParams",
}
# What other providers add to Chat Completions, by the place where they add it.
EXTENSIONS = {
    "body": {"thinking", "top_k"},
    "messages": {"reasoning_content", "reasoning", "reasoning_details", "extra_content", "cache_control"},
    "content": {"cache_control"},
    "tool_calls": {"extra_content"},
    "tools": {"cache_control"},
}
REPEATED = ("messages", "input", "tools")  # each request repeats most of the last one's
_passed: set[int] = set()


def violations(request, extra_body=()):
    """What the vendor's types find wrong with a recorded request. `extra_body` names keys to pass over."""
    api = (
        "anthropic beta"
        if request.api == "anthropic" and "anthropic-beta" in request.headers
        else request.api
    )
    body = {key: value for key, value in request.body.items() if key not in extra_body}
    fresh = {}
    for key in REPEATED:
        if isinstance(body.get(key), list):
            pieces = {hash((api, key, json.dumps(piece))): piece for piece in body[key]}
            body[key] = [piece for mark, piece in pieces.items() if mark not in _passed]
            fresh |= pieces
    if api == "chat":
        body = _without_extensions(body, "body")
    try:
        _validator(api, body.get("stream") is True).validate_python(body, strict=True)
    except ValidationError as error:
        return _explained(error)
    _passed.update(fresh)
    return []


@functools.cache
def _validator(api, streamed):
    module, _, name = TYPES[api].rpartition(".")
    params = getattr(importlib.import_module(module), name + ("Streaming" if streamed else "NonStreaming"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TypedDict class .* allows extra items")
        # A TypedDict takes a config only from around it.
        adapter = TypeAdapter(params | None, config=ConfigDict(extra="forbid"))
    return SchemaValidator(_exact(adapter.core_schema))


def _exact(schema: Any) -> Any:
    """Pydantic checks an Iterable only as somebody reads it, so each becomes a list.

    A reply's own blocks are allowed as objects, and they take any key. No JSON may pass for one of them.
    """
    if isinstance(schema, list | tuple):
        return type(schema)(map(_exact, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "model":
        return core_schema.is_instance_schema(schema["cls"], ref=schema.get("ref"))
    copy = {key: _exact(value) for key, value in schema.items()}
    return copy | {"type": "list"} if copy.get("type") == "generator" else copy


def _without_extensions(value, place):
    if isinstance(value, list):
        return [_without_extensions(item, place) for item in value]
    if not isinstance(value, dict) or place not in EXTENSIONS:
        return value
    return {
        key: _without_extensions(item, key) for key, item in value.items() if key not in EXTENSIONS[place]
    }


def _explained(error):
    """Every member of a union complains. Those whose role or type is another are left out."""
    found = error.errors(include_url=False)
    others = {
        e["loc"][:-1] for e in found if e["type"] == "literal_error" and e["loc"][-1] in ("role", "type")
    }
    likely = [e for e in found if not any(e["loc"][:end] in others for end in range(len(e["loc"])))]
    likely = [e for e in likely if e["type"] not in ("string_type", "is_instance_of")] or likely or found
    return [f"{_path(e['loc'])}: {e['msg']}, in {e['input']!r:.200}" for e in likely[:8]]


def _path(steps):
    return ".".join(str(step) for step in steps if "[" not in str(step))
