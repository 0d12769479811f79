"""Converts speech to text with an OpenAI-compatible `audio/transcriptions` endpoint."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2
import openai
from yarl import URL

from agent_core.llm.attempt import GATEWAY_TIMEOUT_STATUSES
from agent_core.llm.media_usage import media_usage
from agent_core.llm.spec import ModelError, ModelSpec, Usage

TIMEOUT_SECONDS = 120.0
RETRY_DELAYS_SECONDS = (0.5, 1.0)
# These estimate a note's length and tokens when the provider gives neither. The rate is 16 kbit/s.
BYTES_PER_SECOND = 2_000
TOKENS_PER_MINUTE = 1_000

OnUsage = Callable[[Usage], Awaitable[None]]


async def transcribe(spec: ModelSpec, audio: Path, name: str, on_usage: OnUsage | None = None) -> str:
    """Return the text of an audio file. The server detects the format from the extension of `name`.

    `on_usage` gets the usage of each request that the provider may bill.
    """
    url, key, delays = URL(spec.base_url), spec.api_key or "none", iter(RETRY_DELAYS_SECONDS)
    async with openai.AsyncOpenAI(
        base_url=str(url.with_query(None)),
        api_key=key,
        timeout=TIMEOUT_SECONDS,
        max_retries=0,  # the SDK's own retries could not be counted
        default_query=dict(url.query),
        default_headers={"api-key": key} if "api-version" in url.query else None,  # for Azure
    ) as client:
        while True:
            try:
                text = await _request(client, spec, audio, name, on_usage)
                break
            except openai.APIError as error:
                status = error.status_code if isinstance(error, openai.APIStatusError) else None
                may_pass = status is None or status in (408, 409, 429) or status >= 500
                if may_pass and (delay := next(delays, None)):
                    await asyncio.sleep(delay)
                elif status:
                    raise ModelError("refused", f"the transcription model answered HTTP {status}") from error
                else:
                    raise ModelError("unavailable", "the transcription model could not be reached") from error
    if not text:
        raise ModelError("refused", "no speech was heard in it")
    return text


async def _request(
    client: openai.AsyncOpenAI, spec: ModelSpec, audio: Path, name: str, on_usage: OnUsage | None
) -> str:
    answer: dict[str, Any] = {}
    began, may_be_billed = time.monotonic(), True
    with audio.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(0)
        try:
            result = await client.audio.transcriptions.create(model=spec.model, file=(name, file))
            answer = result.to_dict(warnings=False) if isinstance(result, openai.BaseModel) else {}
        except openai.APIStatusError as error:
            may_be_billed = error.status_code in GATEWAY_TIMEOUT_STATUSES
            raise
        except openai.APIConnectionError as error:
            may_be_billed = not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise
        finally:
            if may_be_billed and on_usage:
                await on_usage(replace(_usage(spec, answer, size), seconds=time.monotonic() - began))
    return str(answer.get("text") or "").strip()


def _usage(spec: ModelSpec, answer: dict[str, Any], size: int) -> Usage:
    match answer:
        case {"usage": {"seconds": int(told) | float(told)}} if 0 < told < 86_400:
            minutes, is_exact = told / 60, True
        case _:
            minutes, is_exact = size / BYTES_PER_SECOND / 60, False
    guess = max(round(minutes * TOKENS_PER_MINUTE), 1)
    return media_usage(spec, minutes, guess, answer.get("usage"), units_are_exact=is_exact)
