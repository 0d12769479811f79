"""Saves a platform's HTTP response as the file that a user sent."""

import asyncio
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import aiohttp

from channels.errors import PermanentError, TransientError
from channels.messages import Attachment

_CHUNK_BYTES = 256 * 1024
_HEAD_BYTES = 64 * 1024  # how much of a file is searched for the signs of a web page
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[!?][^>]*>\s*)*?<(?:!doctype html|html|head|body)\b", re.I)
_SIGN_IN = re.compile(rb"type=[\"']?password|<title>[^<]{0,200}(?:sign|log)[ -]?(?:in|on)\b", re.I)


def too_large(limit: int) -> PermanentError:
    """Build the error for a file over a size limit."""
    return PermanentError(f"the file is larger than the limit of {limit / 2**20:.3g} MB")


async def save(response: aiohttp.ClientResponse, attachment: Attachment, target: Path, limit: int) -> str:
    """Write the body to `target` and return the file's name, which is empty if nothing gives one.

    The name is the sender's, and not yet safe as a path. After a failure no file is left.
    """
    if response.status != 200:
        transient = response.status >= 500 or response.status in (408, 429)
        raise (TransientError if transient else PermanentError)(
            f"the download failed with HTTP status {response.status}"
        )
    if (response.content_length or 0) > limit:
        raise too_large(limit)
    try:
        head, size = await _write(response, target, limit)
        if _WEB_PAGE.match(head) and not _is_expected_html(response, attachment, head, size):
            raise PermanentError(
                "the download gave a web page, probably for signing in, in place of the file"
            )
    except BaseException:
        target.unlink(missing_ok=True)  # noqa: ASYNC240 (this must also run when cancelled)
        raise
    return attachment.name or _name_in_header(response)


async def _write(response: aiohttp.ClientResponse, target: Path, limit: int) -> tuple[bytes, int]:
    head, size = b"", 0
    try:
        with await asyncio.to_thread(target.open, "wb") as file:
            async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                size += len(chunk)
                if size > limit:
                    raise too_large(limit)
                head += chunk[: _HEAD_BYTES - len(head)]
                await asyncio.to_thread(file.write, chunk)
    except (aiohttp.ClientError, TimeoutError):
        # The cause is dropped, because it may quote a URL with a credential.
        raise TransientError("the download broke off") from None
    except OSError as error:
        raise PermanentError(f"the file could not be saved: {error.strerror}") from None
    return head, size


def _is_expected_html(
    response: aiohttp.ClientResponse, attachment: Attachment, head: bytes, size: int
) -> bool:
    """Return whether an HTML body is the file that the user sent, and not a sign-in page."""
    if attachment.size is not None:
        return size == attachment.size
    suffix = PurePosixPath(attachment.name).suffix.lower()
    if _name_in_header(response) or suffix in (".html", ".htm", ".xhtml"):
        return True
    # Many systems export "Excel" and "Word" files that are HTML inside.
    return not _SIGN_IN.search(head) and (suffix in (".xls", ".doc") or response.content_type != "text/html")


def _name_in_header(response: aiohttp.ClientResponse) -> str:
    disposition = response.content_disposition
    name = (disposition.filename if disposition else None) or ""
    if disposition and "filename*" not in disposition.parameters:
        name = unquote(name)  # servers often percent-encode the plain parameter too
    return name.encode(errors="replace").decode()
