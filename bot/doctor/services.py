"""What the agent calls: models, transcription, MCP servers and search."""

import tempfile
import wave
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.models.spec import ModelError, ModelSpec
from bot.doctor.findings import Check, Finding
from bot.settings import Settings

PROMPT_TOKENS = 2_500  # the system text and the tools

_MODEL_REMEDIES = {
    "key": "Check its API key.",
    "billing": "Top up the account.",
    "unknown_model": "Check the model's name and its base URL.",
    "too_long": "Raise its context window, or choose a larger model.",
    "unavailable": "Check its base URL, the network and the proxy, or try later.",
}


async def check_model(spec: ModelSpec) -> Check:
    from agent_core.models.examine import examine  # the model's libraries take seconds to load

    try:
        warnings = await examine(spec, PROMPT_TOKENS)
    except ModelError as error:
        yield _model_failure(spec, error, "Choose a model that can call tools, and check its options.")
        return
    yield Finding("ok", f"{_located(spec)} answered.")
    for warning in warnings:
        yield Finding("warn", warning)


async def check_transcriber(spec: ModelSpec) -> Check:
    from agent_core.models.transcription import transcribe

    with tempfile.NamedTemporaryFile() as file:
        with wave.open(file.name, "wb") as silence:
            silence.setparams((1, 2, 16_000, 0, "NONE", ""))
            silence.writeframes(bytes(32_000))
        try:
            await transcribe(spec, Path(file.name), "silence.wav")
        except ModelError as error:
            if error.__cause__:  # without one, the server only heard no speech, which is right
                yield _model_failure(spec, error, "Check CHITAL_TRANSCRIPTION_MODEL, _URL and _KEY.")
                return
    yield Finding("ok", f"{_located(spec)} took a second of silence.")


async def check_mcp(settings: Settings) -> Check:
    from agent_core.mcp.examine import examine

    for passed, text in await examine(settings.work.mcp, settings.secrets):
        yield Finding("ok" if passed else "FAIL", text)


async def check_search(settings: Settings) -> Check:
    from agent_core.web.search import examine

    for passed, text in await examine(settings.work.web):
        yield Finding("ok" if passed else "FAIL", text)


def _model_failure(spec: ModelSpec, error: ModelError, otherwise: str) -> Finding:
    remedy = _MODEL_REMEDIES.get(error.cause, otherwise)
    return Finding("FAIL", f"{_located(spec)} failed ({error}). {remedy}")


def _located(spec: ModelSpec) -> str:
    host = urlsplit(spec.base_url).hostname
    return f"{spec.model} at {host}" if host else spec.model
