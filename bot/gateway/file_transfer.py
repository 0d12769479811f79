"""Files on their way in and out. Nothing that a user or a model made is served as a page of our origin."""

import asyncio
import functools
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from agent_core.features.skills import sources
from bot.api.routing import Call
from bot.common.api_errors import Refusal
from bot.features.skills import routes as skill_routes
from bot.threads import files, shapes, views
from bot.threads.channel import LARGEST_UPLOAD

T = TypeVar("T")

CONSOLE = Path(__file__).parents[1] / "console"
CHUNK = 2**18
STALL_SECONDS = 60.0
LARGEST_BODY = 5 * LARGEST_UPLOAD

CONSOLE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "media-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
# A page's own scripts run, but in an origin of their own, and can fetch nothing.
PAGE_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; font-src data:; media-src data: blob:; frame-ancestors 'self'"
)
INERT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
PDF_POLICY = "script-src 'none'; frame-ancestors 'self'"  # a browser's viewer will not open in a sandbox

_CONSOLE_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}


async def console(call: Call) -> web.StreamResponse:
    """Only what is in the folder is looked up, so no path can lead out of it."""
    file = _files_in(CONSOLE).get(call.request.match_info.get("path", "index.html"))
    if file is None:
        raise Refusal("not_found", "The console has no such file. It starts at /.")
    headers = {
        "Content-Type": _CONSOLE_TYPES[file.suffix],
        "Content-Security-Policy": CONSOLE_POLICY,
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    return web.FileResponse(file, headers=headers)


async def send(call: Call, opening: Awaitable[files.Opened]) -> web.StreamResponse:
    opened = await opening
    with opened.file as file:
        response = web.StreamResponse(headers=_headers(opened.name, download=call.query.download))
        left = response.content_length = os.fstat(file.fileno()).st_size
        await response.prepare(call.request)
        while left and (chunk := await asyncio.to_thread(file.read, min(CHUNK, left))):
            await response.write(chunk)
            left -= len(chunk)
    if left:  # a command cut the file short meanwhile
        response.force_close()
    return response


async def upload(call: Call) -> shapes.Uploaded:
    return await files.upload(*call.in_thread, _parts(call.request))


async def install_skill(call: Call) -> shapes.Installed:
    with tempfile.TemporaryFile(dir=call.desk.home.downloads) as archive:
        names = []
        async for name, content in _parts(call.request):
            names.append(name)
            if len(names) > 1:
                break
            await files.save(content, archive, sources.LARGEST_MB * 2**20)
        if len(names) != 1:
            raise Refusal("invalid", "Send one .skill archive, as the multipart field `files`.")
        return await skill_routes.install_skill(*call.by, archive, names[0], replace=call.query.replace)


@functools.cache
def _files_in(folder: Path) -> dict[str, Path]:
    served = (file for file in folder.rglob("*") if file.suffix in _CONSOLE_TYPES)
    return {file.relative_to(folder).as_posix(): file for file in served}


def _headers(name: str, *, download: bool) -> dict[str, str]:
    kind = views.media_type(name)
    policy = {"text/html": PAGE_POLICY, "application/pdf": PDF_POLICY}.get(kind, INERT_POLICY)
    if kind.startswith("text/") and kind not in ("text/html", "text/csv"):
        kind = "text/plain"  # or the console could be made to load it as a script or a style
    elif "script" in kind:
        kind = "application/octet-stream"
    return {
        "Content-Type": f"{kind}; charset=utf-8" if kind.startswith("text/") else kind,
        "Content-Disposition": f"{'attachment' if download else 'inline'}; filename*=UTF-8''"
        + quote(name, safe="", errors="replace"),
        "Content-Security-Policy": policy,
    }


async def _parts(request: web.Request) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    if request.content_type != "multipart/form-data":
        raise Refusal("invalid", "Send files as multipart/form-data, as curl does with -F files=@NAME.")
    _weigh(request)
    reader = await _patiently(request.multipart())
    while part := await _patiently(reader.next()):
        if not isinstance(part, BodyPartReader) or part.filename is None:
            raise Refusal("invalid", "Each part must be a file with a name, as in -F files=@NAME.")
        yield part.filename, _content(request, part)


async def _content(request: web.Request, part: BodyPartReader) -> AsyncIterator[bytes]:
    while not part.at_eof():
        chunk = await _patiently(part.read_chunk(CHUNK))
        _weigh(request)
        yield chunk


def _weigh(request: web.Request) -> None:
    """A chunked body declares no length."""
    if (request.content_length or request.content.total_bytes) > LARGEST_BODY:
        raise Refusal(
            "too_large", f"A request may carry {LARGEST_BODY // 2**20:,} MB. Send fewer files at once."
        )


async def _patiently(step: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await step
    except (ValueError, AssertionError, RuntimeError, HttpProcessingError):  # each is how aiohttp may say it
        raise Refusal("invalid", "The multipart body is malformed or cut short. Send it again.") from None
