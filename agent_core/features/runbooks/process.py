"""Runs an order's command under a warden, and makes its output fit to show."""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Literal

from agent_core.common.redaction import SecretRedactor
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.sandbox.interface import run_to_completion

TRUNCATION_MARKER = "\n[…]\n"
_WARDEN = Path(__file__).with_name("supervisor.py")
_MARGIN = 8_192  # characters dropped beside a gap, where part of a secret would not be recognised
_CONTROL = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]|\r(?=\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class RunbookResult:
    end: Literal["exited", "timed_out", "interrupted", "unstarted", "unkillable", "lost"]
    code: int | None = None  # negative for a signal
    output: str = ""  # or why it could not be started

    @property
    def succeeded(self) -> bool:
        return self.end == "exited" and self.code == 0


async def execute(
    order: RunbookInvocation, secrets: SecretRedactor, witness: Callable[[RunbookResult], Awaitable[None]]
) -> RunbookResult:
    """A cancellation ends the command, and waits until `witness` has heard what became of it."""
    stop = asyncio.Event()

    async def work() -> RunbookResult:
        report = await _supervise(order, secrets, stop)
        await witness(report)
        return report

    task = asyncio.create_task(work())
    try:
        return await asyncio.shield(task)
    finally:
        stop.set()
        await run_to_completion(task)


async def _supervise(order: RunbookInvocation, secrets: SecretRedactor, stop: asyncio.Event) -> RunbookResult:
    book = order.book
    if (program := await asyncio.to_thread(book.program)) is None:
        return RunbookResult("unstarted", output=f"{book.command[0]}: no such program")
    job = {"program": program, "arguments": order.arguments, "env": dict(book.env)}
    line = json.dumps({**job, "folder": str(book.folder), "timeout": book.timeout})
    try:
        warden = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", "-X", "utf8", _WARDEN),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env={},
            start_new_session=True,
        )
    except OSError as error:
        return RunbookResult("unstarted", output=str(error))
    assert warden.stdin and warden.stdout
    leash = warden.stdin
    leash.write(f"{line}\n".encode())
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: leash.close())
    try:
        written = await warden.stdout.read()
    finally:
        stopping.cancel()
    if await warden.wait():
        return RunbookResult("lost")
    found = json.loads(written)
    output = await asyncio.to_thread(_cleaned, found["pieces"], secrets, SecretRedactor(book.private))
    return RunbookResult(found["end"], found["code"], output)


def _cleaned(pieces: list[str], secrets: SecretRedactor, private: SecretRedactor) -> str:
    first, *rest = (secrets.redact(private.redact(_CONTROL.sub("", piece))) for piece in pieces)
    text = first[:-_MARGIN] + TRUNCATION_MARKER + rest[0][_MARGIN:] if rest else first
    return text.replace("\r", "\n").rstrip()
