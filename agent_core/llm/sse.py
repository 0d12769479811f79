"""Reads the JSON documents in a response: one for each server-sent event, or one for the whole body."""

import codecs
import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

DONE = object()  # stands for the event that says that nothing follows


class EventReader:
    """Parses a response as its bytes arrive. Its methods raise ValueError for an event that is not JSON."""

    def __init__(self) -> None:
        self.is_plain_json = False  # the server does not stream
        self._line = bytearray()  # an unfinished line, which the next data continues
        self._event: list[bytes] = []  # the lines of an event that is not whole yet
        self._started = self._ended_in_cr = False

    def feed(self, data: bytes) -> Iterator[Any]:
        """Take the next bytes, and yield the documents that they complete."""
        if self._ended_in_cr:
            data = data.removeprefix(b"\n")
        self._ended_in_cr = data[-1:] == b"\r"
        if self.is_plain_json or not (b"\n" in data or b"\r" in data):
            self._line += data
            return
        lines = (bytes(self._line) + data if self._line else data).splitlines()
        self._line[:] = b"" if data[-1] in b"\r\n" else lines.pop()
        for number, line in enumerate(lines):
            if not self._started:
                line = line.removeprefix(codecs.BOM_UTF8).lstrip()
                if line[:1] == b"{":
                    self.is_plain_json = True
                    self._line[:0] = b"\n".join([line, *lines[number + 1 :], b""])
                    return
            if line[:5] == b"data:":
                self._started = True
                if (payload := line[5:].strip()) == b"[DONE]":
                    yield from self._end_event()
                    yield DONE
                elif self._event:
                    self._event.append(payload)
                elif payload:
                    try:  # some servers put no empty line between events, so a whole line is not kept waiting
                        document = _parse(payload)
                    except ValueError:
                        self._event.append(payload)
                    else:
                        yield document
            elif not line:
                yield from self._end_event()

    def finish(self) -> Iterator[Any]:
        """Yield the documents that are left when the response has ended."""
        self._ended_in_cr = False
        yield from self.feed(b"\n")
        if self.is_plain_json:
            yield _parse(self._line)
        yield from self._end_event()

    def _end_event(self) -> Iterator[Any]:
        if self._event:
            event, self._event = self._event, []
            yield _parse(b"\n".join(event))


def _parse(payload: bytes | bytearray) -> Any:
    try:
        return from_json(payload)
    except ValueError:  # the slower parser also accepts unpaired surrogates
        return json.loads(payload)
