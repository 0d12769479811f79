"""Runs an event loop on its own thread, for the synchronous client.

anyio's blocking portal does not fit here. It cancels a call again and again, which would interrupt the
stopping of that call's run after Ctrl-C. It also blocks its caller and refuses the loop's own thread, while
the garbage collector may close a client or a stream on any thread.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import threading
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from bot.client.embedded import CLOSED_MESSAGE
from bot.client.errors import ChitalError

P = ParamSpec("P")
T = TypeVar("T")

MAX_THREADS = 32  # made on demand
CLOSE_TIMEOUT_SECONDS = 30.0  # then the thread is left behind, and ends with the program


class LoopThread:
    """An event loop that starts at its first use, and awaits `on_stop` before it ends."""

    def __init__(self, on_stop: Callable[[], Awaitable[None]]) -> None:
        self._on_stop, self._stopped, self._stop = on_stop, False, asyncio.Event()
        self._lock = threading.RLock()  # the garbage collector may call in at any moment
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="chital", daemon=True)

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` on the loop and wait for its result. Ctrl-C cancels it."""
        future = self.submit(work)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise ChitalError(CLOSED_MESSAGE) from None
        finally:
            future.cancel()  # after Ctrl-C

    def submit(self, work: Callable[[], Awaitable[T]]) -> concurrent.futures.Future[T]:
        """Start `work` on the loop without waiting for it."""

        async def call() -> T:
            return await work()

        with self._lock:
            if self._stopped:
                raise ChitalError(CLOSED_MESSAGE)
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(_Pool(MAX_THREADS, "chital"))
                self._thread.start()
                atexit.register(self.close)
            if not self._thread.is_alive():
                raise ChitalError("A client that is in use cannot cross a fork. Make one in each process.")
            return asyncio.run_coroutine_threadsafe(call(), self._loop)

    def stop(self) -> None:
        """Ask the loop to end. This does not wait, so it is safe on any thread."""
        with self._lock:
            if self._loop and not self._stopped and self._thread.is_alive():
                self._loop.call_soon_threadsafe(self._stop.set)
            self._stopped = True

    def close(self) -> None:
        """Stop the loop and wait for its thread to end."""
        self.stop()
        if self._thread.is_alive():
            self._thread.join(CLOSE_TIMEOUT_SECONDS)

    def _serve(self) -> None:
        assert self._loop
        # asyncio.run ends by starting a thread, which exit forbids.
        with contextlib.closing(self._loop) as loop:
            loop.run_until_complete(self._until_stopped())
            loop.run_until_complete(loop.shutdown_asyncgens())
        atexit.unregister(self.close)

    async def _until_stopped(self) -> None:
        await self._stop.wait()
        await self._on_stop()
        rest = asyncio.all_tasks() - {asyncio.current_task()}
        for task in rest:
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)


class _Pool(concurrent.futures.ThreadPoolExecutor):
    """A thread pool that runs work inline once it is shut down.

    Python shuts every pool down when the main thread ends, which is before the bot can be closed.
    """

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        with contextlib.suppress(RuntimeError):
            return super().submit(fn, *args, **kwargs)
        future = concurrent.futures.Future[T]()
        future.set_result(fn(*args, **kwargs))
        return future
