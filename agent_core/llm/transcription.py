"""Converts speech to text with an OpenAI-compatible `audio/transcriptions` endpoint."""

from pathlib import Path

import openai
from yarl import URL

from agent_core.llm.spec import ModelError, ModelSpec

TIMEOUT_SECONDS = 120.0


async def transcribe(spec: ModelSpec, audio: Path, name: str) -> str:
    """Return the text of an audio file. The server detects the format from the extension of `name`."""
    url, key = URL(spec.base_url), spec.api_key or "none"
    async with openai.AsyncOpenAI(
        base_url=str(url.with_query(None)),
        api_key=key,
        timeout=TIMEOUT_SECONDS,
        default_query=dict(url.query),
        default_headers={"api-key": key} if "api-version" in url.query else None,  # for Azure
    ) as client:
        try:
            with audio.open("rb") as file:
                result = await client.audio.transcriptions.create(model=spec.model, file=(name, file))
        except openai.APIStatusError as error:
            raise ModelError(
                "refused", f"the transcription model answered HTTP {error.status_code}"
            ) from error
        except openai.APIError as error:
            raise ModelError("unavailable", "the transcription model could not be reached") from error
    if not (text := (getattr(result, "text", None) or "").strip()):
        raise ModelError("refused", "no speech was heard in it")
    return text
