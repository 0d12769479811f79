"""Opens, checks and names a file that an adapter is about to send."""

import re
from pathlib import Path
from typing import BinaryIO

from channels.download import too_large
from channels.errors import PermanentError

PNG_OR_JPEG = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")  # how such a file begins


def open_file(file: Path) -> BinaryIO:
    """Open a file for reading, and report a failure as a `PermanentError`."""
    try:
        return file.open("rb")
    except OSError as error:
        raise PermanentError(f"the file could not be read: {error.strerror}") from None


def inspect_file(file: Path, limit: int) -> tuple[int, bytes]:
    """Return a file's size, and enough of its start to tell its type. A file over `limit` is refused."""
    with open_file(file) as data:
        if (size := file.stat().st_size) > limit:
            raise too_large(limit)
        return size, data.read(300)


def safe_name(name: str) -> str:
    """Replace control characters and lone surrogates, which a request cannot carry."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "_", name)
