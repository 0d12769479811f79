"""A program that runs one command for the bot, and ends it at its deadline or when the bot is gone.

It reads a job from stdin and writes a report to stdout, both as JSON. The end of stdin tells it to stop,
and the kernel sees to that even after kill -9. It imports only the standard library.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any

MAX_HEAD_TAIL_BYTES = 256 * 1024  # at each end of the output
GRACE_SECONDS = 3.0  # between SIGTERM and SIGKILL
_POLL_SECONDS = 0.02


class SupervisedProcess:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        self._process, self._pipes = process, [process.stdout.fileno()]
        self.head, self.tail, self.size = bytearray(), bytearray(), 0

    def wait(self, seconds: float, *alarms: int) -> str:
        """For the program itself, not for its pipe, which a child may keep open."""
        deadline = time.monotonic() + seconds
        while self._process.poll() is None:
            if time.monotonic() >= deadline:
                return "timed_out"
            if set(self._read(_POLL_SECONDS, *alarms)) & set(alarms):
                return "interrupted"
        return "exited"

    def end(self) -> None:
        """The program and its process group. A daemon has left that, and is meant to stay."""
        self._signal(signal.SIGTERM)
        self.wait(GRACE_SECONDS)
        self._signal(signal.SIGKILL)
        self.wait(GRACE_SECONDS)
        self._read(0)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _read(self, seconds: float, *alarms: int) -> list[int]:
        ready = select.select([*self._pipes, *alarms], [], [], seconds)[0]
        if self._pipes and self._pipes[0] in ready:
            if not (chunk := os.read(self._pipes[0], 1 << 20)):  # all that a pipe can hold
                self._pipes.clear()
            room = MAX_HEAD_TAIL_BYTES - len(self.head)
            self.head += chunk[:room]
            self.tail += chunk[room:]
            del self.tail[:-MAX_HEAD_TAIL_BYTES]
            self.size += len(chunk)
        return ready


def supervise(job: dict[str, Any]) -> dict[str, Any]:
    signalled, alarm = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(alarm, b"!"))  # a service manager sends it to all
    try:
        process = subprocess.Popen(
            job["arguments"],
            executable=job["program"],
            env=job["env"],
            cwd=job["folder"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return {"end": "unstarted", "code": None, "pieces": [error.strerror]}
    watch = SupervisedProcess(process)
    end = watch.wait(job["timeout"], sys.stdin.fileno(), signalled)
    watch.end()
    if end != "exited" and process.returncode is None:  # as one that sudo has made root's
        end = "unkillable"
    whole = watch.size <= 2 * MAX_HEAD_TAIL_BYTES
    pieces = [watch.head + watch.tail] if whole else [watch.head, watch.tail]
    return {"end": end, "code": process.returncode, "pieces": [p.decode(errors="replace") for p in pieces]}


if __name__ == "__main__":
    json.dump(supervise(json.loads(sys.stdin.readline())), sys.stdout)
