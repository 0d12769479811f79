"""What every adapter does with a file before it sends it."""

import re
from pathlib import Path
from typing import BinaryIO

from channels.errors import PermanentError

PNG_OR_JPEG = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")  # how such a file begins


def open_file(file: Path) -> BinaryIO:
    try:
        return file.open("rb")
    except OSError as error:
        raise PermanentError(f"the file could not be read: {error.strerror}") from None


def safe_name(name: str) -> str:
    """Without controls or half characters, which no request can carry."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "_", name)
