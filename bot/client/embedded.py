"""Runs a bot with no chat platform as a task on the caller's event loop, for the Python client."""

import asyncio
import contextlib
import contextvars
import functools
import importlib
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from agent_core.common import proxies
from agent_core.common.redaction import SecretRedactor
from bot.app import application
from bot.app.settings import load_settings
from bot.client.errors import ChitalError, as_client_errors
from bot.settings import Settings
from bot.threads.service import Caller, ThreadService

T = TypeVar("T")

log = logging.getLogger(__name__)

CLOSED_MESSAGE = "This client is closed. Make a new one."
_OBSOLETE_VARIABLES = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")  # LangChain refuses to run with either


def read_settings(config_path: str | os.PathLike[str] | None) -> Settings:
    """Load the settings. The program's environment is only read."""
    named = {} if config_path is None else {"CHITAL_CONFIG": os.fspath(config_path)}
    with as_client_errors():
        settings = load_settings({**os.environ, **named})
    if not settings.models:
        raise ChitalError("No model is set. Set CHITAL_MODEL and OPENAI_API_KEY, or run `chital init`.")
    if any(name in os.environ for name in _OBSOLETE_VARIABLES):
        _hide_obsolete_variables()
    return settings


@functools.cache
def _hide_obsolete_variables() -> None:
    """Keep LangChain from seeing them in the bot's tasks. For the program's own calls nothing changes."""
    manager: Any = importlib.import_module("langchain_core.callbacks.manager")
    is_set = manager.env_var_is_set

    def is_set_for_caller(name: str) -> bool:
        in_bot = proxies.OWN_VARIABLES.get() is not None
        return not (in_bot and name in _OBSOLETE_VARIABLES) and bool(is_set(name))

    manager.env_var_is_set = is_set_for_caller


class EmbeddedBot:
    """A bot that starts at the first call, and starts again if it has ended."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._closed = settings, False
        self._running: _RunningBot | None = None

    async def call(self, work: Callable[..., Awaitable[T]], *args: object, **kwargs: object) -> T:
        """Call `work` with the thread service and the local owner, followed by the other arguments."""
        if self._closed:
            raise ChitalError(CLOSED_MESSAGE)
        if self._running is None or self._running.task.done():  # as after each asyncio.run
            self._running = _RunningBot(self._settings)
        if self._running.task.get_loop() is not asyncio.get_running_loop():
            raise ChitalError("This client is in use on another event loop. Make one for each.")
        return await self._running.call(lambda service, caller: work(service, caller, *args, **kwargs))

    async def close(self) -> None:
        self._closed = True
        if self._running and not self._running.task.done():
            self._running.stopping.set()
            await asyncio.wait([self._running.task])


class _RunningBot:
    """One start of the bot. Its end cancels the open calls, which would otherwise wait forever."""

    def __init__(self, settings: Settings) -> None:
        self.stopping, self._start_finished = asyncio.Event(), asyncio.Event()
        self._service: ThreadService | None = None
        self._problem = CLOSED_MESSAGE
        self._calls: set[asyncio.Task[Any]] = set()
        # In a context of its own, or the LangChain callbacks of its first caller would see every run.
        self.task = asyncio.create_task(self._serve(settings), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._start_finished.set())

    async def call(self, work: Callable[[ThreadService, Caller], Awaitable[T]]) -> T:
        async def call_as_owner(service: ThreadService) -> T:
            proxies.OWN_VARIABLES.set(service.settings.network)  # for this task, and not for its caller
            with as_client_errors():
                return await work(service, await service.db.run(service.caller))

        await self._start_finished.wait()
        if self._service:
            self._calls.add(task := asyncio.create_task(call_as_owner(self._service)))
            task.add_done_callback(self._calls.discard)
            try:
                return await task
            except asyncio.CancelledError:
                if (this := asyncio.current_task()) and this.cancelling():
                    raise
        await asyncio.wait([self.task])
        raise ChitalError(self._problem)

    async def _serve(self, settings: Settings) -> None:
        proxies.OWN_VARIABLES.set(settings.network)
        secrets = SecretRedactor(settings.secrets)
        with _redacted_log(secrets):
            for warning in settings.warnings:
                log.warning("%s", warning)
            try:
                with as_client_errors():
                    await self._run(settings)
            except ChitalError as error:
                self._problem = secrets.redact(str(error))
            except Exception as error:
                log.exception("The embedded bot went down")
                self._problem = secrets.redact(f"Chital went down: {error!r}. The next call starts it again.")

    async def _run(self, settings: Settings) -> None:
        async with application.running(settings, [], threads="client") as bot:
            self._service = bot.service
            self._start_finished.set()
            try:
                await self.stopping.wait()
            finally:
                self._service = None
                for task in self._calls:
                    if not task.cancelling():  # a second time would cut short the stopping of its run
                        task.cancel()
                if self._calls:
                    await asyncio.wait(self._calls)


class _Redactor(logging.Handler):
    """Redacts our log records before the program's own handlers see them. It writes nothing."""

    def __init__(self, secrets: SecretRedactor) -> None:
        super().__init__()
        self._secrets = secrets

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = self._secrets.redact(record.getMessage()), None
        if record.exc_info:
            record.exc_text, record.exc_info = logging.Formatter().formatException(record.exc_info), None
        record.exc_text = record.exc_text and self._secrets.redact(record.exc_text)


@contextlib.contextmanager
def _redacted_log(secrets: SecretRedactor) -> Iterator[None]:
    """Redact our logs during the block. The handler also stops Python's fallback printing to stderr."""
    with contextlib.ExitStack() as stack:
        redactor = _Redactor(secrets)
        for logger in map(logging.getLogger, ("agent_core", "bot", "channels")):
            logger.addHandler(redactor)
            stack.callback(logger.removeHandler, redactor)
        yield
