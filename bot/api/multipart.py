"""Reads the files of a multipart request, within limits of size and time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from bot.common.api_errors import ApiError
from bot.threads.channel import MAX_UPLOAD_BYTES

T = TypeVar("T")
CHUNK_BYTES = 2**18
READ_TIMEOUT_SECONDS = 60.0
MAX_BODY_BYTES = 5 * MAX_UPLOAD_BYTES


async def read_files(request: web.Request) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    """Yield the name and the content of each uploaded file."""
    if request.content_type != "multipart/form-data":
        raise ApiError("invalid", "Send files as multipart/form-data, as curl does with -F files=@NAME.")
    _check_size(request)
    reader = await _read(request.multipart())
    while part := await _read(reader.next()):
        if not isinstance(part, BodyPartReader) or part.filename is None:
            raise ApiError("invalid", "Each part must be a file with a name, as in -F files=@NAME.")
        yield part.filename, _content(request, part)


async def _content(request: web.Request, part: BodyPartReader) -> AsyncIterator[bytes]:
    while not part.at_eof():
        chunk = await _read(part.read_chunk(CHUNK_BYTES))
        _check_size(request)
        yield chunk


def _check_size(request: web.Request) -> None:
    """Refuse a body that is too large. A chunked body declares no length, so its bytes are counted."""
    if (request.content_length or request.content.total_bytes) > MAX_BODY_BYTES:
        raise ApiError(
            "too_large", f"A request may carry {MAX_BODY_BYTES // 2**20:,} MB. Send fewer files at once."
        )


async def _read(step: Awaitable[T]) -> T:
    """Await one read with a timeout, and report a malformed body as an API error."""
    try:
        async with asyncio.timeout(READ_TIMEOUT_SECONDS):
            return await step
    except (ValueError, AssertionError, RuntimeError, HttpProcessingError):  # aiohttp raises any of these
        raise ApiError("invalid", "The multipart body is malformed or cut short. Send it again.") from None
