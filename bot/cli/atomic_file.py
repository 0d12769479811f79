"""Writes a private file completely or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def write_atomically(file: Path, prefix: str, suffix: str = "") -> Iterator[BinaryIO]:
    """Yield a temporary file that only its owner can read, and rename it to `file` once it is on disk."""
    descriptor, temporary = tempfile.mkstemp(suffix, prefix, file.parent)
    try:
        with open(temporary, "wb", opener=lambda *_: descriptor) as stream:  # so that it knows its name
            yield stream
            stream.flush()
            os.fsync(descriptor)
            Path(temporary).replace(file)  # while any lock on it is still held
    finally:
        Path(temporary).unlink(missing_ok=True)
