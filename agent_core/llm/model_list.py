"""Asks a provider which models it serves."""

import asyncio
import re
from typing import Any

from yarl import URL

from agent_core.llm.chat_completions import NETWORK_ERRORS, open_session
from agent_core.llm.endpoints import anthropic_root, first_api, headers, url_of
from agent_core.llm.spec import ApiKind, ModelSpec

LIST_TIMEOUT_SECONDS = 5.0
MAX_PAGE_MODELS = 1000  # the maximum that Anthropic returns at once

# What vLLM, SGLang, llama.cpp, Ollama and LM Studio give as the owner of a model.
_ENGINE_OWNERS = ("vllm", "sglang", "llamacpp", "library", "organization_owner")
# Most lists do not say what a model is for, but its name does.
_NOT_A_CHAT_MODEL = re.compile(
    r"embed|rerank|moderat|guard|transcri|whisper|speech|audio|realtime|image|video|dall-e"
    r"|(?<![a-z])(tts|asr|ocr|sora|veo)(?![a-z])",
    re.IGNORECASE,
)


async def list_models(spec: ModelSpec) -> list[str]:
    """Return the model names, chat models first and then newest first. On failure, return none."""
    entries = sorted(await list_entries(spec), key=_rank)
    return list(dict.fromkeys(entry["id"] for entry in entries))


async def list_entries(spec: ModelSpec) -> list[dict[str, Any]]:
    """Return what the provider says of each model. Every entry has an `id` that is safe to print."""
    if not spec.base_url or "api-version=" in spec.base_url or ".azure.com/" in spec.base_url:
        return []  # Azure lists what could be deployed, and requests must name a deployment
    api = first_api(spec)
    if api == "anthropic":
        url = URL(f"{anthropic_root(spec)}/v1/models").with_query(limit=MAX_PAGE_MODELS)
    else:
        url = url_of(spec, "models")
    return [
        entry
        for entry in await _get_list(spec, url, "data", api) or ()
        if isinstance(name := entry.get("id"), str) and name and name.isprintable()
    ]


async def loaded_by_ollama(spec: ModelSpec) -> list[dict[str, Any]] | None:
    """Return the models that Ollama has in memory, or None if the server is not Ollama."""
    if not spec.base_url or "?" in spec.base_url:
        return None
    return await _get_list(
        spec, URL(f"{spec.base_url.removesuffix('/v1')}/api/ps"), "models", first_api(spec)
    )


async def is_self_hosted(spec: ModelSpec) -> bool | None:
    """Return whether the server runs the model itself and is not a gateway, or None if it is silent."""
    entries, loaded = await asyncio.gather(list_entries(spec), loaded_by_ollama(spec))
    if loaded is not None:
        return True
    if not entries:
        return None
    return any(
        "max_model_len" in entry or entry.get("owned_by") in _ENGINE_OWNERS
        for entry in entries
        if entry["id"].lower() == spec.model.lower() or len(entries) == 1  # llama.cpp answers to any name
    )


async def _get_list(spec: ModelSpec, url: URL, section: str, api: ApiKind) -> list[dict[str, Any]] | None:
    """Return the objects that a server lists under `section`, or None if it answers anything else."""
    try:
        async with (
            asyncio.timeout(LIST_TIMEOUT_SECONDS),
            open_session(spec) as http,
            http.get(url, headers=headers(spec, api), allow_redirects=False) as response,
        ):
            found = await response.json(content_type=None)
        entries = found if isinstance(found, list) and section == "data" else found[section]
        return [entry for entry in entries if isinstance(entry, dict)]
    except (*NETWORK_ERRORS, ValueError, LookupError, TypeError, RecursionError):
        return None


def _rank(entry: dict[str, Any]) -> tuple[bool, bool, float]:
    parameters, created = entry.get("supported_parameters"), entry.get("created")
    takes_no_tools = isinstance(parameters, list) and "tools" not in parameters  # as OpenRouter says
    return (
        bool(_NOT_A_CHAT_MODEL.search(entry["id"])),
        takes_no_tools,
        -created if isinstance(created, int) else 0,
    )
