"""`chital doctor`: tries every part side by side. It changes no data, and never listens to a platform."""

import asyncio
import contextlib
import os
import shlex
import shutil
import sys
import tempfile
import time
import wave
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from agent_core.home import Home
from agent_core.locks import try_lock
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.redaction import Secrets
from agent_core.sandbox import SandboxUnavailable, open_sandbox
from agent_core.sandbox.bubblewrap import TOOLBOX
from agent_core.store import links, migrate
from agent_core.store.database import Database, StoreError, Transaction
from agent_core.workspace import Workspace
from bot.access import Access
from bot.settings import Settings, SettingsError, adapters
from bot.texts import duration
from channels.errors import ChannelError
from channels.platforms import PLATFORMS

PROMPT_TOKENS = 2_500  # the system text and the tools
MODEL_SECONDS = 240.0  # a local server may first have to load its weights
CHANNEL_SECONDS = 60.0
LOCAL_SECONDS = 120.0
LOW_DISK_MB = 500

_MODEL_REMEDIES = {
    "key": "Check its API key.",
    "billing": "Top up the account.",
    "unknown_model": "Check the model's name and its base URL.",
    "too_long": "Raise its context window, or choose a larger model.",
    "unavailable": "Check its base URL, the network and the proxy, or try later.",
}
_IMPORT_EACH = """
import sys
for module in sys.argv[1:]:
    try:
        __import__(module)
        print("imported", module)
    except Exception as error:
        print(f"{module}: {error}")
"""


@dataclass(frozen=True)
class Finding:
    mark: Literal["ok", "warn", "FAIL"]
    text: str

    def safe_text(self, secrets: Secrets) -> str:
        """It may quote a server, which must neither show a key nor drive the terminal."""
        return "".join(char if char.isprintable() else " " for char in secrets.redact(self.text))

    def line(self, subject: str, secrets: Secrets) -> str:
        return f"{self.mark:<4}  {subject}: {self.safe_text(secrets)}"


Check = AsyncIterator[Finding]


async def check_everything(settings: Settings) -> bool:
    """Prints a line for each finding, in a fixed order. Returns whether nothing failed."""
    checks = [
        ("settings", _check_settings(settings), LOCAL_SECONDS),
        ("data folder", _check_home(settings.home), LOCAL_SECONDS),
        ("database", _check_database(settings), LOCAL_SECONDS),
        ("access", _check_access(settings), LOCAL_SECONDS),
        ("sandbox", _check_sandbox(settings), LOCAL_SECONDS),
        *((f"model {spec.name}", check_model(spec), MODEL_SECONDS) for spec in settings.models),
    ]
    if settings.transcriber:
        checks.append(("transcription", _check_transcriber(settings.transcriber), MODEL_SECONDS))
    if settings.work.mcp.servers:
        checks.append(("mcp", _check_mcp(settings), MODEL_SECONDS))
    if (web := settings.work.web).key or web.url:  # nobody chose the default, so it is not called
        checks.append(("web search", _check_search(settings), CHANNEL_SECONDS))
    checks += [(name, _check_platform(settings, name), CHANNEL_SECONDS) for name in settings.channels]
    secrets, passed = Secrets(settings.secrets), True
    async with asyncio.TaskGroup() as tasks:
        started = [(subject, tasks.create_task(settle(check, limit))) for subject, check, limit in checks]
        for subject, task in started:
            for finding in await task:
                print(finding.line(subject, secrets), flush=True)
                passed &= finding.mark != "FAIL"
    return passed


async def settle(check: Check, seconds: float) -> list[Finding]:
    """Whatever goes wrong is one more finding, so that the other checks go on."""
    findings = []
    try:
        async with asyncio.timeout(seconds):
            async for finding in check:
                findings.append(finding)
    except TimeoutError:
        remedy = "Check its address, the network and this machine's load."
        findings.append(Finding("FAIL", f"No answer came in {seconds:g} s. {remedy}"))
    except (SettingsError, SandboxUnavailable, ChannelError) as error:
        findings.append(Finding("FAIL", str(error)))
    except Exception as error:  # noqa: BLE001
        findings.append(Finding("FAIL", f"The check broke ({error!r}). Mend that cause, or report it."))
    return findings


async def check_model(spec: ModelSpec) -> Check:
    from agent_core.models.examine import examine  # the model's libraries take seconds to load

    try:
        warnings = await examine(spec, PROMPT_TOKENS)
    except ModelError as error:
        yield _model_failure(spec, error, "Choose a model that can call tools, and check its options.")
        return
    yield Finding("ok", f"{_located(spec)} answered.")
    for warning in warnings:
        yield Finding("warn", warning)


async def check_channel(settings: Settings, name: str, options: Mapping[str, str]) -> Check:
    channel = adapters.open_channel(name, options)
    try:
        if channel.abilities.exclusive and _is_served(settings, name):
            yield Finding("warn", "The credentials were not tried, as that would disconnect the running bot.")
            return
        yield Finding("ok", f"{adapters.title(name)} knows the bot as {await channel.check()}.")
        try:
            advice = await channel.advice()
        except ChannelError as error:
            advice = [f"Its permissions could not be read: {error}"]
        for text in advice:
            yield Finding("warn", text)
    finally:
        await channel.close()


async def _check_platform(settings: Settings, name: str) -> Check:
    if _is_served(settings, name):
        async with Database(settings.database_url) as db:
            stored = [link for link in await db.run(links.health) if link.platform == name]
        for link in stored:
            since = duration(time.time() - link.since)
            if link.problem:
                yield Finding("FAIL", f"The running bot has been cut off for {since}: {link.problem}")
            else:
                yield Finding("ok", f"The running bot has been connected for {since}.")
    async for finding in check_channel(settings, name, settings.channels[name]):
        yield finding
    if (sdk := PLATFORMS[name].sdk) and sdk not in sys.modules:  # its adapter needs it only to listen
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", f"import {sdk}", stderr=asyncio.subprocess.PIPE
        )
        try:
            _, complaint = await process.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise adapters.unloadable(name, complaint.decode(errors="replace").strip().rpartition("\n")[2])


async def _check_settings(settings: Settings) -> Check:
    yield Finding("ok", f"Read from {', '.join(['the environment', *map(str, settings.files)])}.")
    for warning in settings.warnings:
        yield Finding("warn", warning)
    if not settings.models:
        yield Finding("FAIL", "No model is set. Run `chital init`, or set CHITAL_MODEL and OPENAI_API_KEY.")
    if not settings.channels:
        yield Finding("warn", "No channel is set up, so only the terminal works. Run `chital init`.")


async def _check_home(home: Path) -> Check:
    try:
        folder = next(path for path in (home, *home.parents) if path.exists())
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"room")
        free_mb = shutil.disk_usage(folder).free // 2**20
    except OSError as error:
        yield Finding("FAIL", f"Cannot use {home}: {error.strerror}. Set CHITAL_HOME to a folder of yours.")
        return
    state = "can be written" if folder == home else "will be made at the first start"
    yield Finding("ok", f"{home} {state}, and {free_mb:,} MB are free.")
    if free_mb < LOW_DISK_MB:
        yield Finding("warn", "The disk is nearly full. Make room, or lower CHITAL_KEEP_DAYS.")


async def _check_database(settings: Settings) -> Check:
    file = _database_file(settings)
    if not file.exists():
        if file.parent != settings.home and not os.access(file.parent, os.W_OK):
            yield Finding("FAIL", f"{file} cannot be made. Make its folder, or change CHITAL_DATABASE_URL.")
        else:
            yield Finding("ok", f"{file} will be made at the first start.")
        return
    in_use = any(_is_served(settings, name) for name in PLATFORMS)
    try:
        async with Database(settings.database_url) as db:
            with contextlib.suppress(_Rehearsed):
                await db.run(links.health if in_use else _rehearse_start)
    except StoreError as error:
        yield Finding("FAIL", f"Cannot use {file}: {error}. Check CHITAL_DATABASE_URL, or restore a backup.")
    else:
        yield Finding("ok", f"{file} {'is in use by a running bot' if in_use else 'can be used'}.")


class _Rehearsed(Exception):
    """Rolls the transaction back."""


def _rehearse_start(tx: Transaction) -> None:
    migrate.upgrade(tx)
    links.health(tx)
    raise _Rehearsed


async def _check_access(settings: Settings) -> Check:
    if not settings.channels:
        return
    claimed = False
    if not (settings.admins or any(settings.allowed.values())):
        if _database_file(settings).exists():
            with contextlib.suppress(StoreError):  # the database has a line of its own
                async with Database(settings.database_url) as db:
                    claimed = not await db.run(Access(settings).unclaimed)
        if not claimed:
            yield Finding("warn", "Nobody is admitted yet. Send the bot the code that `chital run` prints.")
            return
        yield Finding("ok", "The one-time code has made somebody an admin.")
    for name in settings.channels:
        admins = {user for platform, user in settings.admins if platform == name}
        members, variable = settings.allowed[name] - admins, f"{name.upper()}_ALLOWED_USERS"
        if "*" in members:
            yield Finding("warn", f"Everybody on {name} is admitted. To limit that, list ids in {variable}.")
        elif admins or members:
            yield Finding("ok", f"Listed on {name}: {len(admins)} as admin, {len(members)} as member.")
        else:
            yield Finding(
                "warn", f"Nobody is listed on {name}. To admit people, put their ids in {variable}."
            )


async def _check_sandbox(settings: Settings) -> Check:
    if settings.sandbox == "none":
        yield Finding("warn", "It is off, so the agent runs no code. To turn it on, set CHITAL_SANDBOX=auto.")
        return
    hidden = [settings.home, *settings.files]
    sandbox = await open_sandbox(settings.sandbox, settings.sandbox_limits, hidden=hidden)
    yield Finding("ok", f"A command ran in {sandbox.name}.")
    workspace = Workspace(Path(tempfile.mkdtemp(prefix="chital-")), {})
    try:
        command = shlex.join(["python", "-c", _IMPORT_EACH, *TOOLBOX.values()])
        lines = (await sandbox.run(workspace, command, LOCAL_SECONDS)).output.splitlines()
    finally:
        workspace.remove()
    if not (lacking := [name for name, module in TOOLBOX.items() if f"imported {module}" not in lines]):
        yield Finding("ok", f"The toolbox was imported there: {', '.join(TOOLBOX)}.")
        return
    cause = next((line for line in lines if not line.startswith("imported ")), "Python was ended")[:200]
    yield Finding(
        "FAIL",
        f"The toolbox cannot be imported there ({cause}). Unless sandbox.memory_mb is too low, "
        f"run: pip install --force-reinstall {' '.join(lacking)}",
    )


async def _check_transcriber(spec: ModelSpec) -> Check:
    from agent_core.models.transcription import transcribe

    with tempfile.NamedTemporaryFile() as file:
        with wave.open(file.name, "wb") as silence:
            silence.setparams((1, 2, 16_000, 0, "NONE", ""))
            silence.writeframes(bytes(32_000))
        try:
            await transcribe(spec, Path(file.name), "silence.wav")
        except ModelError as error:
            if error.__cause__:  # without one, the server only heard no speech, which is right
                yield _model_failure(spec, error, "Check CHITAL_TRANSCRIPTION_MODEL, _URL and _KEY.")
                return
    yield Finding("ok", f"{_located(spec)} took a second of silence.")


async def _check_mcp(settings: Settings) -> Check:
    from agent_core.mcp.examine import examine

    for passed, text in await examine(settings.work.mcp, settings.secrets):
        yield Finding("ok" if passed else "FAIL", text)


async def _check_search(settings: Settings) -> Check:
    from agent_core.web.search import examine

    for passed, text in await examine(settings.work.web):
        yield Finding("ok" if passed else "FAIL", text)


def _model_failure(spec: ModelSpec, error: ModelError, otherwise: str) -> Finding:
    remedy = _MODEL_REMEDIES.get(error.cause, otherwise)
    return Finding("FAIL", f"{_located(spec)} failed ({error}). {remedy}")


def _located(spec: ModelSpec) -> str:
    host = urlsplit(spec.base_url).hostname
    return f"{spec.model} at {host}" if host else spec.model


def _database_file(settings: Settings) -> Path:
    return Path(unquote(settings.database_url.removeprefix("sqlite:///")))


def _is_served(settings: Settings, platform: str) -> bool:
    """The lock is let go at once, or a bot that starts meanwhile would take this for a second copy."""
    if not (path := Home(settings.home).locks / platform).exists():
        return False
    if lock := try_lock(path):
        lock.close()
    return lock is None
