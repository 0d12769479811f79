"""Downloads and decrypts WeCom's files over HTTP, and uploads files in chunks over the socket."""

import asyncio
import base64
import contextlib
import hashlib
import math
import os
from pathlib import Path, PurePosixPath

import filetype
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from channels.download import save, too_large
from channels.errors import PermanentError, TransientError
from channels.messages import Attachment
from channels.network import TRANSFER_TIMEOUT_SECONDS, ChannelHttpClient
from channels.upload import PNG_OR_JPEG, safe_name
from channels.wecom.connection import Json, WeComConnection, WeComRefusedError

MAX_DOWNLOAD_BYTES = 100 * 2**20
MAX_UPLOAD_BYTES = 20 * 2**20
MAX_IMAGE_BYTES = 10 * 2**20
MIN_UPLOAD_BYTES = 5
MAX_NAME_BYTES = 256
CHUNK_BYTES = 512 * 1024
CHUNK_TIMEOUT_SECONDS = 60.0

_PADDED_TO = 32  # not AES's own 16


def attachment(url: str, aeskey: str) -> Attachment:
    return Attachment(f"{aeskey} {url}")


async def download(network: ChannelHttpClient, file: Attachment, target: Path) -> str:
    aeskey, _, url = file.handle.partition(" ")
    async with network.request("GET", url, TRANSFER_TIMEOUT_SECONDS) as response:
        name = await save(response, file, target, MAX_DOWNLOAD_BYTES + _PADDED_TO)
    extension = await asyncio.to_thread(_decrypt, target, aeskey)
    return name or f"file.{extension or 'bin'}"


def _decrypt(file: Path, aeskey: str) -> str | None:
    """Decrypt a file in place, and return the extension that suits its content."""
    try:
        key = base64.b64decode(aeskey + "==")  # it comes without its padding
        decryptor = Cipher(algorithms.AES256(key), modes.CBC(key[:16])).decryptor()
        with file.open("rb") as source, file.open("r+b") as plain:
            tail = b""
            while chunk := source.read(CHUNK_BYTES):
                plain.write(chunk := decryptor.update(chunk))
                tail = (tail + chunk)[-_PADDED_TO:]
            decryptor.finalize()
            padding = tail[-1] if tail else 0
            if not padding or not tail.endswith(bytes([padding]) * padding):
                raise ValueError("bad padding")
            plain.truncate(plain.seek(-padding, os.SEEK_CUR))
    except ValueError:
        file.unlink()
        raise PermanentError("what WeCom gave could not be decrypted; send the file again") from None
    extension: str | None = filetype.guess_extension(file)
    return extension


async def upload(connection: WeComConnection, lock: asyncio.Lock, file: Path, name: str) -> Json:
    """Upload a file, and return the body of a message that holds it.

    Each chunk is sent under `lock`, so that a heartbeat or an answer never waits behind more than one.
    """
    size, digest, head = await asyncio.to_thread(_inspect, file)
    if size < MIN_UPLOAD_BYTES:
        raise PermanentError(f"WeCom takes no file of under {MIN_UPLOAD_BYTES} bytes")
    count = math.ceil(size / CHUNK_BYTES)
    metadata = {"filename": _shorten_name(name), "total_size": size, "total_chunks": count, "md5": digest}

    async def upload_as(kind: str) -> Json:
        begun = await connection.call("aibot_upload_media_init", {"type": kind, **metadata})
        upload_id = {"upload_id": _required_field(begun, "upload_id")}
        for index in range(count):
            async with lock:
                chunk = {
                    "chunk_index": index,
                    "base64_data": await asyncio.to_thread(_read_chunk, file, index),
                }
                await connection.call("aibot_upload_media_chunk", upload_id | chunk, CHUNK_TIMEOUT_SECONDS)
        done = await connection.call("aibot_upload_media_finish", upload_id, CHUNK_TIMEOUT_SECONDS)
        return {"msgtype": kind, kind: {"media_id": _required_field(done, "media_id")}}

    try:
        if size <= MAX_IMAGE_BYTES and head.startswith(PNG_OR_JPEG):
            with contextlib.suppress(WeComRefusedError):
                return await upload_as("image")
        return await upload_as("file")
    except TransientError as error:
        raise TransientError(str(error)) from None  # never uncertain: nothing has reached the chat yet


def _inspect(file: Path) -> tuple[int, str, bytes]:
    try:
        if (size := file.stat().st_size) > MAX_UPLOAD_BYTES:
            raise too_large(MAX_UPLOAD_BYTES)
        with file.open("rb") as data:
            head = data.peek()[:8]
            digest = hashlib.file_digest(data, lambda: hashlib.md5(usedforsecurity=False))
    except OSError as error:
        raise PermanentError(f"the file could not be read: {error.strerror}") from None
    return size, digest.hexdigest(), head


def _read_chunk(file: Path, index: int) -> str:
    with file.open("rb") as data:
        data.seek(index * CHUNK_BYTES)
        return base64.b64encode(data.read(CHUNK_BYTES)).decode()


def _shorten_name(name: str) -> str:
    name = safe_name(name)
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    suffix = PurePosixPath(name).suffix[:16]
    return name.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix


def _required_field(result: Json, name: str) -> object:
    if not result.get(name):
        raise TransientError(f"WeCom's answer to an upload has no {name}")
    return result[name]
