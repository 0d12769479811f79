"""A bot with no chat platform, as a task of somebody else's event loop. It starts at the first call."""

import asyncio
import contextlib
import contextvars
import logging
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from agent_core.common.redaction import SecretRedactor
from bot.app import application
from bot.app.settings import load_settings
from bot.client.errors import ChitalError, as_client_errors
from bot.settings import Settings
from bot.threads.service import Caller, ThreadService

T = TypeVar("T")

log = logging.getLogger(__name__)

CLOSED_MESSAGE = "This client is closed. Make a new one."


def read_settings(config_path: str | os.PathLike[str] | None) -> Settings:
    named = {} if config_path is None else {"CHITAL_CONFIG": os.fspath(config_path)}
    with as_client_errors():
        settings = load_settings({**os.environ, **named})
    if not settings.models:
        raise ChitalError("No model is set. Set CHITAL_MODEL and OPENAI_API_KEY, or run `chital init`.")
    for name, value in settings.network.items():  # libraries find a proxy from .env nowhere else
        os.environ.setdefault(name, value)
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):  # obsolete: LangChain refuses to run with either
        os.environ.pop(name, None)
    return settings


class EmbeddedBot:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._closed = settings, False
        self._life: _Life | None = None

    async def call(self, work: Callable[..., Awaitable[T]], *args: object, **kwargs: object) -> T:
        """Gives `work` the desk and the local owner, before its other arguments."""
        if self._closed:
            raise ChitalError(CLOSED_MESSAGE)
        if self._life is None or self._life.task.done():  # as after each asyncio.run
            self._life = _Life(self._settings)
        if self._life.task.get_loop() is not asyncio.get_running_loop():
            raise ChitalError("This client is in use on another event loop. Make one for each.")
        return await self._life.call(lambda service, caller: work(service, caller, *args, **kwargs))

    async def close(self) -> None:
        self._closed = True
        if self._life and not self._life.task.done():
            self._life.ending.set()
            await asyncio.wait([self._life.task])


class _Life:
    """From one start of the bot to its end. No call outlasts it, or that would wait for ever."""

    def __init__(self, settings: Settings) -> None:
        self.ending, self._tried = asyncio.Event(), asyncio.Event()
        self._service: ThreadService | None = None
        self._problem = CLOSED_MESSAGE
        self._calls: set[asyncio.Task[Any]] = set()
        # In a context of its own, or the LangChain callbacks of its first caller would see every run.
        self.task = asyncio.create_task(self._serve(settings), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._tried.set())

    async def call(self, work: Callable[[ThreadService, Caller], Awaitable[T]]) -> T:
        async def attend(service: ThreadService) -> T:
            with as_client_errors():
                return await work(service, await service.db.run(service.caller))

        await self._tried.wait()
        if self._service:
            self._calls.add(task := asyncio.create_task(attend(self._service)))
            task.add_done_callback(self._calls.discard)
            try:
                return await task
            except asyncio.CancelledError:
                if (this := asyncio.current_task()) and this.cancelling():
                    raise
        await asyncio.wait([self.task])
        raise ChitalError(self._problem)

    async def _serve(self, settings: Settings) -> None:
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
            self._tried.set()
            try:
                await self.ending.wait()
            finally:
                self._service = None
                for task in self._calls:
                    if not task.cancelling():  # a second time would cut short the stopping of its run
                        task.cancel()
                if self._calls:
                    await asyncio.wait(self._calls)


class _Redactor(logging.Handler):
    """Writes nothing. It sees our records before the program's own handlers do."""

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
    """With a handler on our loggers, Python also prints nothing for a program that has set up none."""
    with contextlib.ExitStack() as stack:
        redactor = _Redactor(secrets)
        for logger in map(logging.getLogger, ("agent_core", "bot", "channels")):
            logger.addHandler(redactor)
            stack.callback(logger.removeHandler, redactor)
        yield
