"""Tests a model in the way that the agent will use it, for `chital doctor` and `chital init`."""

from dataclasses import dataclass, replace
from typing import Any

from agent_core.common.messages import Message
from agent_core.llm import chat_format, model_list
from agent_core.llm.attempt import Attempt
from agent_core.llm.client import ModelClient
from agent_core.llm.spec import ModelError, ModelSpec

MIN_FREE_TOKENS = 4096  # beside the prompt, for a request, a few tool results and the answer
IDLE_TIMEOUT_SECONDS = 90.0  # somebody is waiting at a terminal
MAX_TOOL_TRIES = 2  # a small model may miss once

_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city right now.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_TOOL_REMEDY = (
    "Choose a model that supports tools; start vLLM with --enable-auto-tool-choice and "
    "--tool-call-parser, and llama.cpp with --jinja."
)


@dataclass(frozen=True)
class ModelCheckReport:
    """The results of testing one model."""

    api: str  # the one that answered
    tool_problem: str  # with its remedy; empty if it called a tool and took the result
    window_warning: str


async def run_model_checks(spec: ModelSpec, prompt_tokens: int) -> ModelCheckReport:
    """Test a model's tool calls and context window. Raises ModelError if it does not answer at all."""
    if spec.idle_timeout == ModelSpec.idle_timeout:
        spec = replace(spec, idle_timeout=IDLE_TIMEOUT_SECONDS)
    client = ModelClient(spec)
    try:
        problem = await _try_tool(client)
    finally:
        await client.close()
    return ModelCheckReport(
        client.api, problem and f"{spec.name} {problem}", await _check_window(spec, prompt_tokens)
    )


async def _try_tool(client: ModelClient) -> str:
    async def ask(turns: chat_format.ChatMessages, *tools: dict[str, Any]) -> Message:
        return (await client.complete(turns, tools, Attempt(lambda *_: None))).message

    question = [{"role": "user", "content": "Call get_weather for Paris, then tell me the temperature."}]
    for _ in range(MAX_TOOL_TRIES):
        try:
            message = await ask(question, _TOOL)
        except ModelError as error:
            if error.cause != "refused" and "tool" not in str(error).lower():
                raise
            await ask([{"role": "user", "content": "Reply with the word ok."}])
            return f"refuses a request that has tools, as all of ours do ({error}). {_TOOL_REMEDY}"
        if any(call.name == "get_weather" and not call.problem for call in message.calls):
            break
    else:
        return f"did not call a tool when asked to, so it can only chat. {_TOOL_REMEDY}"
    results = [Message("tool", "It is 17 °C and clear.", call_id=call.id) for call in message.calls]
    try:
        await ask(chat_format.extend(question, [message, *results], {}, {}), _TOOL)
    except ModelError as error:
        if error.cause != "refused":
            raise
        return f"called a tool, but refuses the tool's result ({error}). {_TOOL_REMEDY}"
    return ""


async def _check_window(spec: ModelSpec, prompt_tokens: int) -> str:
    needed = prompt_tokens + MIN_FREE_TOKENS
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
    """Return the window that the server really uses and how to raise it, or 0 if it is unknown.

    Ollama reports it for a loaded model, as this one now is, and vLLM in its model list.
    """
    names = (spec.model.lower(), f"{spec.model.lower()}:latest")
    for entry in await model_list.loaded_by_ollama(spec) or ():
        if str(entry.get("name")).lower() in names and isinstance(tokens := entry.get("context_length"), int):
            return tokens, f"Start Ollama with OLLAMA_CONTEXT_LENGTH={advised}"
    for entry in await model_list.list_entries(spec):
        if entry["id"].lower() in names and isinstance(tokens := entry.get("max_model_len"), int):
            return tokens, f"Start vLLM with --max-model-len {advised}"
    return 0, ""
