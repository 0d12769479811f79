"""Tries a model as the agent will use it, for `chital doctor` and `chital init`."""

import asyncio
import contextlib
from typing import Any

from agent_core.models.chat import NETWORK_ERRORS, open_session
from agent_core.models.client import ask_once, check_model
from agent_core.models.endpoints import headers
from agent_core.models.spec import ModelError, ModelSpec

ROOM_TOKENS = 4096  # beside the prompt, for a request, a few tool results and the answer
LOOK_SECONDS = 5.0

_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city right now.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_TOOL_REMEDY = (
    "Without tools it can only chat. Choose a model that supports them; start vLLM with "
    "--enable-auto-tool-choice and --tool-call-parser, and llama.cpp with --jinja."
)


async def examine(spec: ModelSpec, prompt_tokens: int) -> list[str]:
    """Warnings, each with its remedy. Raises ModelError if the model cannot be reached."""
    warnings = [await _try_tool(spec), await _check_window(spec, prompt_tokens)]
    return [warning for warning in warnings if warning]


async def _try_tool(spec: ModelSpec) -> str:
    try:
        reply = await ask_once(spec, "Call get_weather for Paris.", [_TOOL])
    except ModelError as error:
        if error.cause != "refused" and "tool" not in str(error).lower():
            raise
        await check_model(spec)
        return f"{spec.name} refuses a request that has tools, as all of ours do. {_TOOL_REMEDY}"
    if any(call.name == "get_weather" and not call.problem for call in reply.message.calls):
        return ""
    return f"{spec.name} did not call a tool when asked to. {_TOOL_REMEDY}"


async def _check_window(spec: ModelSpec, prompt_tokens: int) -> str:
    needed = prompt_tokens + ROOM_TOKENS
    advised = max(32768, 2 * needed)
    small = f"too small: our prompt takes about {prompt_tokens:,}, and work needs {needed:,} at least"
    setting = "context_window (or CHITAL_CONTEXT_WINDOW)"
    served, remedy = await _served_window(spec, advised)
    serves = f"{spec.name} is served with a context window of {served:,} tokens"
    if served and served < needed:
        return f"{serves}, {small}. {remedy}, and set {setting} to match."
    if spec.context_window < needed:
        return (
            f"The context window of {spec.name} is set to {spec.context_window:,} tokens, {small}. "
            f"Raise {setting}, or choose a larger model."
        )
    if served and served < spec.context_window:
        return f"{serves}, so a long task would overflow it. Set {setting} to {served}."
    return ""


async def _served_window(spec: ModelSpec, advised: int) -> tuple[int, str]:
    """Ollama says it of a model that is loaded, as this one now is, and vLLM in its list. Otherwise 0."""
    names = (spec.model.lower(), f"{spec.model.lower()}:latest")
    if spec.base_url:
        loaded = await _listed(spec, f"{spec.base_url.removesuffix('/v1')}/api/ps", "models", "name", names)
        if isinstance(tokens := loaded.get("context_length"), int):
            return tokens, f"Start Ollama with OLLAMA_CONTEXT_LENGTH={advised}"
        offered = await _listed(spec, f"{spec.base_url}/models", "data", "id", names)
        if isinstance(tokens := offered.get("max_model_len"), int):
            return tokens, f"Start vLLM with --max-model-len {advised}"
    return 0, ""


async def _listed(
    spec: ModelSpec, url: str, section: str, key: str, names: tuple[str, ...]
) -> dict[str, Any]:
    with contextlib.suppress(*NETWORK_ERRORS, ValueError, LookupError, TypeError):  # it is another server
        async with asyncio.timeout(LOOK_SECONDS), open_session(spec) as http:
            response = await http.get(url, headers=headers(spec))
            entries = (await response.json(content_type=None))[section]
        return next((entry for entry in entries if str(entry[key]).lower() in names), {})
    return {}
