"""Runs a chat in the terminal: one turn, a turn for each line of a pipe, or an interactive prompt."""

import asyncio
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from agent_core.common.data_folder import DataFolder
from agent_core.common.events import Ended, Parked
from agent_core.common.file_locks import try_lock
from agent_core.common.signals import RunEvent, Settled
from bot.app.application import App
from bot.inbound import commands
from channels.terminal import TerminalChannel

MAX_LIVE_LINES = 14
STOP_TIMEOUT_SECONDS = 2.0

_WAITING_FOR_APPROVAL = (
    'The run waits for approval. If you may give it, run: chital chat "/approve ID". '
    'Once somebody else has, the run goes on with the next `chital chat`, as in: chital chat "/status".'
)
_GREETING = "Chital. /help lists the commands, /attach PATH adds a file, Ctrl-C stops work, Ctrl-D leaves."


@contextlib.contextmanager
def open_terminal(home: DataFolder, out: Path) -> Iterator[TerminalChannel]:
    """Open a terminal channel. The first continues its last conversation, and others get their own."""
    for number in itertools.count(1):
        name = "terminal" if number == 1 else f"terminal-{number}"
        if lock := try_lock(home.locks / name):
            with lock:
                yield TerminalChannel(name, out)
            return


async def _one_turn(app: App, terminal: TerminalChannel, message: str, files: Sequence[Path]) -> bool:
    """Send one message, and return whether it was answered and delivered. Progress goes to stderr."""
    failures: list[bool] = []
    parked: set[int] = set()

    def on_event(signal: RunEvent) -> None:
        if isinstance(signal.event, Parked):
            parked.add(signal.run_id)
        elif isinstance(signal.event, Ended):
            parked.discard(signal.run_id)
            failures.append(signal.event.outcome not in ("answered", "asked"))

    signals, spinner, console = app.db.signals, Spinner("dots"), Console(stderr=True)
    terminal.show_live = lambda text: spinner.update(text=Text(_tail(text) or " ", "dim"))
    live = Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with (
        live if console.is_terminal else contextlib.nullcontext(),
        signals.listening(RunEvent, on_event),
        signals.listening(Settled, lambda settled: failures.append(settled.failed)),
    ):
        try:
            await terminal.say(message, files)
            await app.idle(terminal.name)
        except asyncio.CancelledError:
            await _stop(app, terminal)
            raise
    if parked:
        print(_WAITING_FOR_APPROVAL, file=sys.stderr)
    return not (any(failures) or parked)


async def run_turns(app: App, terminal: TerminalChannel, lines: Sequence[str], files: Sequence[Path]) -> bool:
    """Send each line in turn, with the files attached to the first. Return whether all succeeded."""
    results = [await _one_turn(app, terminal, line, files if n == 0 else ()) for n, line in enumerate(lines)]
    return all(results)


async def run_prompt(app: App, terminal: TerminalChannel, files: Sequence[Path]) -> None:
    """Read messages at a prompt, which stays open during a run so that it can be corrected or stopped."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.patch_stdout import patch_stdout
    from prompt_toolkit.styles import Style

    session: PromptSession[str] = PromptSession(style=Style.from_dict({"bottom-toolbar": "noreverse italic"}))

    def show_live(text: str) -> None:
        session.bottom_toolbar = _tail(text) or None
        session.app.invalidate()

    terminal.show_live, attached = show_live, list(files)
    print(_GREETING)
    with patch_stdout(raw=True):
        while True:
            try:
                line = (await session.prompt_async("> ", handle_sigint=False)).strip()
            except KeyboardInterrupt:
                if not await app.busy(terminal.name):
                    return
                line = "/stop"
            except EOFError:
                await _stop(app, terminal)
                return
            command, _, argument = line.partition(" ")
            if command.lower() == "/attach":
                attached += _attach(argument)
            elif commands.parse(line):
                await terminal.say(line)
            elif line or attached:
                await terminal.say(line, attached)
                attached = []


def _attach(typed: str) -> list[Path]:
    name = typed.strip().strip("'\"").replace("\\ ", " ")  # as dragging a file in types it
    file = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises for ~draft.txt
    if not os.path.isfile(file):  # noqa: PTH113 - and for a name that is too long
        print(f"There is no file at {file}. Use it like this: /attach sales.csv")
        return []
    print(f"{file.name} will go with your next message.")
    return [file]


async def _stop(app: App, terminal: TerminalChannel) -> None:
    """Stop unfinished work when the user leaves, or it would resume at the next start."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STOP_TIMEOUT_SECONDS):
            if await app.busy(terminal.name):
                await terminal.say("/stop")
                await app.idle(terminal.name)


def _tail(text: str) -> str:
    return "\n".join(text.splitlines()[-MAX_LIVE_LINES:])
