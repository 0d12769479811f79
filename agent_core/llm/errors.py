"""Classifies a failed model call by the provider's response, and enforces the timeouts."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from email.utils import parsedate_to_datetime

from agent_core.llm.attempt import Attempt
from agent_core.llm.spec import ErrorCause, ModelError, ModelSpec

MAX_ERROR_CHARS = 8000  # of an error, which may be a whole web page

_BILLING = re.compile(
    r"insufficient.(quota|balance|credit)|no balance|balance is too low|arrearage|overdue"
    r"|exceeded_current_quota|freetieronly|余额不足|欠费"
)
_QWEN_RATE = re.compile(r"#token-limit|allocated quota exceeded")  # which it calls insufficient_quota
_BAD_KEY = re.compile(r"valid.api.key|api.key.(not valid|invalid|expired)|key.{0,20}(leaked|revoked)")
_MODERATED = re.compile(r"moderation|flagged|content.policy|guardrail")
_NO_MODEL = re.compile(r"model.?not.?(exist|found)|invalid model|supported api model names")
_NO_IMAGES = re.compile(r"image.(input|url)|support.{0,12}(image|vision)|multi.?modal")
_TOO_LONG = re.compile(
    r"context.{0,20}(length|window|size|long)|too many tokens|(prompt|input).{0,12}too long"
    r"|range of input length|model token limit|max message tokens|input token count|maximum model length"
    r"|exceed context limit"
)
_BAD_REQUEST = re.compile(
    r"roles must alternate|system message must be|data_?inspection|content.filter"
    # The codes with which a Responses stream fails for good. They come with no status.
    r"|invalid_prompt|data_residency_mismatch|bio_policy|policy_violation|(invalid|empty|unsupported)_image"
    r"|(base64|download)_image|image_(too|parse|file)_"
)


class ModelTimeoutError(ModelError):
    """A model call timed out. It gets no quick retries, because it has already cost a long wait."""

    is_timeout = True

    def __init__(self, detail: str) -> None:
        super().__init__("unavailable", detail)


def classify(status: int | None, body: str, headers: Mapping[str, str]) -> ModelError:
    """Turn an error response into a ModelError. An error inside a stream may have no status."""
    detail = _message(body)[:MAX_ERROR_CHARS]
    cause = _cause(status, body[:MAX_ERROR_CHARS].lower())
    error = ModelError(cause, f"HTTP {status}: {detail}" if status else detail, _retry_after(headers, body))
    error.status, error.is_from_provider = status, True
    return error


def _cause(status: int | None, text: str) -> ErrorCause:
    if status == 402 or (_BILLING.search(text) and not _QWEN_RATE.search(text)):
        return "billing"
    if status in (408, 409, 425, 429):
        return "unavailable"
    if status == 401 or _BAD_KEY.search(text):
        return "key"
    if status == 403:
        return "refused" if _MODERATED.search(text) else "forbidden"
    if status == 413 or (_TOO_LONG.search(text) and (status or 0) <= 500):
        return "too_long"
    if _NO_IMAGES.search(text) or _BAD_REQUEST.search(text):  # local servers say these with a 500
        return "refused"
    if status in (404, 405) or _NO_MODEL.search(text):
        return "unknown_model"
    return "refused" if status and status < 500 else "unavailable"


def _message(body: str) -> str:
    with contextlib.suppress(ValueError, LookupError, AttributeError, RecursionError):
        found = json.loads(body)
        found = found[0] if isinstance(found, list) else found  # Gemini's comes in a list
        error = found.get("error") or found
        if isinstance(error, str):
            return error
        metadata = error.get("metadata")  # where OpenRouter puts the words of the provider behind it
        if isinstance(metadata, dict) and (raw := metadata.get("raw") or metadata.get("reasons")):
            return f"{error['message']}: {_message(raw if isinstance(raw, str) else json.dumps(raw))}"
        return str(error["message"])
    return body.strip() or "no reason was given"


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    delay = re.search(r'"retryDelay": *"(\d{1,9}(\.\d+)?)s"', body)  # Gemini
    return float(delay[1]) if delay else None


@contextlib.asynccontextmanager
async def enforce_timeouts(spec: ModelSpec, attempt: Attempt) -> AsyncIterator[None]:
    """Enforce the model's idle and total timeouts. This is cheap, as the timer moves only when it fires."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    end = began + spec.total_timeout
    timer: asyncio.TimerHandle

    def check_deadline() -> None:
        nonlocal timer
        if (due := min(max(began, attempt.heard_at) + spec.idle_timeout, end)) > loop.time():
            timer = loop.call_at(due, check_deadline)
        else:
            timeout.reschedule(due)

    timer = loop.call_at(min(began + spec.idle_timeout, end), check_deadline)
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    except TimeoutError:
        if timeout.when() == end:
            raise ModelTimeoutError(f"it took too long: total_timeout is {spec.total_timeout:g} s") from None
        raise ModelTimeoutError(
            f"it was silent for too long: idle_timeout is {spec.idle_timeout:g} s"
        ) from None
    finally:
        timer.cancel()
