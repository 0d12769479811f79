"""Files on their way in and out. Nothing that a user or a model made is served as a page of our origin."""

import asyncio
import functools
import os
from collections.abc import Awaitable
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from bot.api.multipart import CHUNK_BYTES, read_files
from bot.api.routing import ApiRequest
from bot.common.api_errors import ApiError
from bot.threads import files, shapes, views

CONSOLE_FOLDER = Path(__file__).parents[1] / "console"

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


async def console(call: ApiRequest) -> web.StreamResponse:
    """Only what is in the folder is looked up, so no path can lead out of it."""
    file = _files_in(CONSOLE_FOLDER).get(call.request.match_info.get("path", "index.html"))
    if file is None:
        raise ApiError("not_found", "The console has no such file. It starts at /.")
    headers = {
        "Content-Type": _CONSOLE_TYPES[file.suffix],
        "Content-Security-Policy": CONSOLE_POLICY,
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    return web.FileResponse(file, headers=headers)


async def send(call: ApiRequest, opening: Awaitable[files.OpenedFile]) -> web.StreamResponse:
    opened = await opening
    with opened.file as file:
        response = web.StreamResponse(headers=_headers(opened.name, download=call.query.download))
        left = response.content_length = os.fstat(file.fileno()).st_size
        await response.prepare(call.request)
        while left and (chunk := await asyncio.to_thread(file.read, min(CHUNK_BYTES, left))):
            await response.write(chunk)
            left -= len(chunk)
    if left:  # a command cut the file short meanwhile
        response.force_close()
    return response


async def upload(call: ApiRequest) -> shapes.Uploaded:
    return await files.upload(*call.in_thread, read_files(call.request))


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
