"""Serves the console's own HTML, scripts and styles."""

import functools
from pathlib import Path

from aiohttp import web

from bot.api.routing import ApiRequest
from bot.common.api_errors import ApiError

CONSOLE_FOLDER = Path(__file__).parents[1] / "console"

CONSOLE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "media-src 'self'; connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_CONSOLE_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}


async def serve(call: ApiRequest) -> web.StreamResponse:
    """Serve a file of the console. The path is looked up in a list, so it cannot leave the folder."""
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


@functools.cache
def _files_in(folder: Path) -> dict[str, Path]:
    served = (file for file in folder.rglob("*") if file.suffix in _CONSOLE_TYPES)
    return {file.relative_to(folder).as_posix(): file for file in served}
