"""The synchronous Python client, which wraps the async one."""

import contextlib
import functools
import weakref
from collections.abc import Awaitable, Callable, Collection, Generator, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from bot.client.asynchronous import AsyncChitalClient
from bot.client.errors import ChitalError
from bot.client.loop_thread import LoopThread
from bot.client.records import FilePath
from bot.client.turns import StreamEvent

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncChitalClient, P], Awaitable[T]],
) -> Callable[Concatenate["ChitalClient", P], T]:
    def call(self: "ChitalClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.run(functools.partial(method, self._client, *args, **kwargs))

    functools.update_wrapper(call, method, assigned=("__name__", "__doc__"))
    return call


class ChitalClient:
    """Runs AsyncChitalClient on its own thread. Any thread may call it, with or without an event loop."""

    def __init__(
        self,
        config_path: FilePath | None = None,
        checkpointer: object = None,
        *,
        model_name: str | None = None,
        thinking_enabled: bool = True,
        subagent_enabled: bool = False,
        plan_mode: bool = False,
        agent_name: str | None = None,
        available_skills: Collection[str] | None = None,
        middlewares: Sequence[object] | None = None,
        environment: str | None = None,
    ) -> None:
        self._client = AsyncChitalClient(
            config_path,
            checkpointer,
            model_name=model_name,
            thinking_enabled=thinking_enabled,
            subagent_enabled=subagent_enabled,
            plan_mode=plan_mode,
            agent_name=agent_name,
            available_skills=available_skills,
            middlewares=middlewares,
            environment=environment,
        )
        self._loop = LoopThread(self._client.close)
        weakref.finalize(self, self._loop.stop).atexit = False  # LoopThread has its own exit handler

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the bot. This also happens when the client is dropped, and when the program exits."""
        self._loop.close()

    def chat(self, message: str, *, thread_id: str | None = None, **overrides: Any) -> str:
        """Send a message and return the answer or question. Raises RunFailed or ApprovalRequired."""
        return self._loop.run(lambda: self._client.chat(message, thread_id=thread_id, **overrides))

    def stream(
        self, message: str, *, thread_id: str | None = None, **overrides: Any
    ) -> Generator[StreamEvent, None, None]:
        """Like `chat`, but yield events as they happen. Leaving early stops the run."""
        events = self._client.stream(message, thread_id=thread_id, **overrides)
        try:
            while event := self._loop.run(lambda: anext(events, None)):
                yield event
        finally:
            with contextlib.suppress(ChitalError):  # closing has stopped it already
                self._loop.submit(events.aclose)

    wait = _blocking(AsyncChitalClient.wait)
    reset_agent = _blocking(AsyncChitalClient.reset_agent)
    list_threads = _blocking(AsyncChitalClient.list_threads)
    get_thread = _blocking(AsyncChitalClient.get_thread)
    get_goal = _blocking(AsyncChitalClient.get_goal)
    set_goal = _blocking(AsyncChitalClient.set_goal)
    clear_goal = _blocking(AsyncChitalClient.clear_goal)
    list_models = _blocking(AsyncChitalClient.list_models)
    get_model = _blocking(AsyncChitalClient.get_model)
    list_skills = _blocking(AsyncChitalClient.list_skills)
    get_skill = _blocking(AsyncChitalClient.get_skill)
    update_skill = _blocking(AsyncChitalClient.update_skill)
    install_skill = _blocking(AsyncChitalClient.install_skill)
    get_mcp_config = _blocking(AsyncChitalClient.get_mcp_config)
    update_mcp_config = _blocking(AsyncChitalClient.update_mcp_config)
    upload_files = _blocking(AsyncChitalClient.upload_files)
    list_uploads = _blocking(AsyncChitalClient.list_uploads)
    delete_upload = _blocking(AsyncChitalClient.delete_upload)
    get_artifact = _blocking(AsyncChitalClient.get_artifact)
    get_memory = _blocking(AsyncChitalClient.get_memory)
    export_memory = _blocking(AsyncChitalClient.export_memory)
    reload_memory = _blocking(AsyncChitalClient.reload_memory)
    import_memory = _blocking(AsyncChitalClient.import_memory)
    clear_memory = _blocking(AsyncChitalClient.clear_memory)
    create_memory_fact = _blocking(AsyncChitalClient.create_memory_fact)
    update_memory_fact = _blocking(AsyncChitalClient.update_memory_fact)
    delete_memory_fact = _blocking(AsyncChitalClient.delete_memory_fact)
    get_memory_config = _blocking(AsyncChitalClient.get_memory_config)
    get_memory_status = _blocking(AsyncChitalClient.get_memory_status)
