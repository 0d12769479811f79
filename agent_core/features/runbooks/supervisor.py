"""A program that runs one command for the bot, and kills it at its deadline or when the bot exits.

It reads a job from stdin and writes a report to stdout, both as JSON. The end of stdin tells it to stop, and
the kernel closes stdin even after kill -9. Each further line gives the seconds that are left of the bot's
lease, and the command is also stopped when they have passed. It imports only the standard library.
"""

import contextlib
import json
import math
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
    """A running command, and the beginning and end of its output."""

    def __init__(self, process: "subprocess.Popen[bytes]", lease_seconds: float) -> None:
        assert process.stdout
        self._lease_ends = time.monotonic() + lease_seconds
        self._process, self._pipes = process, [process.stdout.fileno()]
        self.head, self.tail, self.size = bytearray(), bytearray(), 0

    def wait(self, seconds: float, *stop_fds: int) -> str:
        """Wait until the program exits, the time is up or `stop_fds` say to stop, and return which.

        It does not wait for the output pipe to close, since a child may keep that open.
        """
        deadline = time.monotonic() + seconds
        while self._process.poll() is None:
            if time.monotonic() >= deadline:
                return "timed_out"
            for ready in set(self._read(_POLL_SECONDS, *stop_fds)) & set(stop_fds):
                lines = os.read(ready, 1 << 16).split() if ready == sys.stdin.fileno() else []
                self._lease_ends = time.monotonic() + float(lines[-1]) if lines else 0
                if not lines:
                    break
            if stop_fds and time.monotonic() >= self._lease_ends:
                return "interrupted"
        return "exited"

    def end(self) -> None:
        """Kill the program and its process group. A daemon has left the group, and is meant to stay."""
        self._signal(signal.SIGTERM)
        self.wait(GRACE_SECONDS)
        self._signal(signal.SIGKILL)
        self.wait(GRACE_SECONDS)
        self._read(0)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def _read(self, seconds: float, *stop_fds: int) -> list[int]:
        ready = select.select([*self._pipes, *stop_fds], [], [], seconds)[0]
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
    """Run the job's command to its end, and return the report."""
    signalled, alarm = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(alarm, b"!"))  # a service manager signals every process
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
    supervised = SupervisedProcess(process, job.get("lease_seconds", math.inf))
    end = supervised.wait(job["timeout"], sys.stdin.fileno(), signalled)
    supervised.end()
    if end != "exited" and process.returncode is None:  # for example, sudo has made it run as root
        end = "unkillable"
    whole = supervised.size <= 2 * MAX_HEAD_TAIL_BYTES
    pieces = [supervised.head + supervised.tail] if whole else [supervised.head, supervised.tail]
    return {"end": end, "code": process.returncode, "pieces": [p.decode(errors="replace") for p in pieces]}


if __name__ == "__main__":
    json.dump(supervise(json.loads(sys.stdin.readline())), sys.stdout)
