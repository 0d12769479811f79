"""Checks the chat models and the transcription model."""

import difflib
import tempfile
import wave
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.llm import model_facts
from agent_core.llm.spec import ModelError, ModelSpec
from bot.common.findings import Check, Finding

PROMPT_TOKENS = 2_500  # the system text and the tools
MAX_OFFERED_MODELS = 15

_MODEL_REMEDIES = {
    "key": "Check its API key.",
    "forbidden": "Check that the key may use this model, and from this region.",
    "billing": "Top up the account.",
    "unknown_model": "Check the model's name and its base URL.",
    "too_long": "Raise its context window, or choose a larger model.",
    "unavailable": "Check its base URL, the network and the proxy, or try later.",
}


class ToolCallFinding(Finding):
    """Reports that the model answers, but cannot use tools."""


async def check_model(spec: ModelSpec) -> Check:
    """Check that the model answers, calls a tool and accepts its result."""
    from agent_core.llm.checks import run_model_checks
    from agent_core.llm.client import API_TITLES  # the model's libraries take seconds to load
    from agent_core.llm.model_list import list_models

    [spec] = await model_facts.with_facts([spec])
    try:
        report = await run_model_checks(spec, PROMPT_TOKENS)
    except ModelError as error:
        failure = _model_failure(spec, error, "Choose a model that can call tools, and check its options.")
        offered = await list_models(spec) if error.cause == "unknown_model" else []
        yield Finding("FAIL", failure.text + _suggest_models(spec.model, offered))
        return
    api = f"the {API_TITLES[report.api]} API" if report.api in API_TITLES else spec.use
    if report.tool_problem:
        yield ToolCallFinding("FAIL", f"On {api}, {report.tool_problem}")
    else:
        facts = model_facts.describe(spec)
        yield Finding("ok", f"{_name_and_host(spec)} called a tool and took its result, on {api}. {facts}")
    if report.window_warning:
        yield Finding("warn", report.window_warning)


async def check_transcriber(spec: ModelSpec) -> Check:
    """Check that the transcription model accepts a second of silence."""
    from agent_core.llm.transcription import transcribe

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
    yield Finding("ok", f"{_name_and_host(spec)} took a second of silence.")


def _model_failure(spec: ModelSpec, error: ModelError, default_remedy: str) -> Finding:
    remedy = _MODEL_REMEDIES.get(error.cause, default_remedy)
    return Finding("FAIL", f"{_name_and_host(spec)} failed ({error}). {remedy}")


def _suggest_models(name: str, offered: list[str]) -> str:
    """Name the provider's models, beginning with those that look like `name`."""
    if not offered or name in offered:
        return ""
    shown = list(dict.fromkeys([*difflib.get_close_matches(name, offered), *offered]))[:MAX_OFFERED_MODELS]
    rest = f" and {len(offered) - len(shown)} more" if len(offered) > len(shown) else ""
    return f" The provider lists {', '.join(shown)}{rest}."


def _name_and_host(spec: ModelSpec) -> str:
    host = urlsplit(spec.base_url).hostname
    return f"{spec.model} at {host}" if host else spec.model
