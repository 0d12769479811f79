"""The async Python client. Its arguments and results match those of DeerFlow's client."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from typing import Any, Self

from agent_core.features.mcp.settings import McpSettings
from agent_core.features.memory import facts
from bot.client import memory, records, turns
from bot.client.embedded import EmbeddedBot, read_settings
from bot.client.errors import InvalidRequest, NotFound
from bot.client.records import FilePath, Json
from bot.client.turns import StreamEvent
from bot.features.memory import routes as memory_routes
from bot.features.skills import routes as skill_routes
from bot.gateway import agent_info
from bot.threads import files

_IGNORED = ("thinking_enabled", "subagent_enabled", "plan_mode", "recursion_limit")


class AsyncChitalClient:
    """Runs Chital on your event loop, acting as the local owner. It starts at its first call."""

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
        if agent_name is not None:
            raise _unsupported("agent_name", "Put the agent's prompt under `instructions` in config.yaml")
        if available_skills is not None:
            raise _unsupported("available_skills", "Switch skills off with update_skill")
        if middlewares:
            raise _unsupported("middlewares", "Limit tools with `policy` in config.yaml, and add them by MCP")
        self._settings = read_settings(config_path)
        self._model = self._check_model(model_name or self._settings.models[0].name)
        self._bot, self._turns = EmbeddedBot(self._settings), turns.TurnRunner()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stop the runs that calls are still waiting for, and then the bot."""
        await self._bot.close()

    # Talking

    async def chat(self, message: str, *, thread_id: str | None = None, **overrides: Any) -> str:
        """Send a message, and return the answer or the agent's question.

        Raises RunFailed or ApprovalRequired.
        """
        return await self._turn(message, thread_id, overrides, lambda _: None)

    async def stream(
        self, message: str, *, thread_id: str | None = None, **overrides: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        """Like `chat`, but yield events as they happen. Leaving early stops the run."""
        events: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        # A task, so that a reader who pauses does not hold up the thread's next turn.
        turn = asyncio.create_task(self._turn(message, thread_id, overrides, events.put_nowait))
        turn.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await turn
        finally:
            if not turn.cancelling():
                turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)

    async def wait(self, thread_id: str) -> str:
        """Wait until the thread's approvals are decided and its work is done. Return its last answer."""
        return await self._bot.call(turns.wait, _text("thread_id", thread_id))

    async def reset_agent(self) -> None:
        """Do nothing, since every run sees the current skills and memory."""

    # Threads

    async def list_threads(self, limit: int = 10) -> Json:
        if not (isinstance(limit, int) and 0 <= limit < 2**31):
            raise InvalidRequest("`limit` must be a whole number of threads, such as 10.")
        return {"thread_list": await self._bot.call(records.list_threads, limit)}

    async def get_thread(self, thread_id: str) -> Json:
        """Return the thread's current state as one checkpoint, or no checkpoint if it does not exist."""
        found = []
        with contextlib.suppress(NotFound):
            found.append(await self._bot.call(records.checkpoint, _text("thread_id", thread_id)))
        return {"thread_id": thread_id, "checkpoints": found}

    async def get_goal(self, thread_id: str) -> Json:
        """Return an empty goal, since Chital's threads have none."""
        return {"goal": None}

    async def clear_goal(self, thread_id: str) -> Json:
        return await self.get_goal(thread_id)

    async def set_goal(self, thread_id: str, objective: str, *, max_continuations: int | None = None) -> Json:
        """Raise InvalidRequest, since Chital has no goals."""
        raise _unsupported("set_goal", "Send the objective with chat: a run goes on until it has an answer")

    # Models, skills and MCP servers

    async def list_models(self) -> Json:
        keys = ("name", "model", "display_name")
        listed = await self._bot.call(lambda service, _: agent_info.models(service))
        unknown = {"description": None, "supports_thinking": None, "supports_reasoning_effort": None}
        models = [{key: value for key, value in one.items() if key in keys} for one in listed["models"]]
        return {"models": [one | unknown for one in models], "token_usage": listed["token_usage"]}

    async def get_model(self, name: str) -> Json | None:
        return next((one for one in (await self.list_models())["models"] if one["name"] == name), None)

    async def list_skills(self, enabled_only: bool = False) -> Json:
        listed = await self._bot.call(
            lambda service, _: skill_routes.skills(service, enabled_only=enabled_only)
        )
        return {"skills": [records.skill_of(one) for one in listed["skills"]]}

    async def get_skill(self, name: str) -> Json | None:
        with contextlib.suppress(NotFound):
            return records.skill_of(
                await self._bot.call(lambda service, _: skill_routes.skill(service, _text("name", name)))
            )
        return None

    async def update_skill(self, name: str, *, enabled: bool) -> Json:
        """Switch a skill on or off for everybody who uses this data folder."""
        if not isinstance(enabled, bool):
            raise InvalidRequest("`enabled` must be True or False.")
        return records.skill_of(
            await self._bot.call(skill_routes.switch_skill, _text("name", name), enabled=enabled)
        )

    async def install_skill(self, skill_path: FilePath, *, replace: bool = False) -> Json:
        """Install a skill from a .skill archive."""
        return await self._bot.call(records.install_skill, skill_path, replace=replace)

    async def get_mcp_config(self) -> Json:
        """Return only which MCP servers are on, since their other settings may hold secrets."""
        return {
            "mcp_servers": {
                server.name: {"enabled": True} for server in self._settings.sections[McpSettings].servers
            }
        }

    async def update_mcp_config(self, mcp_servers: Mapping[str, Any]) -> Json:
        """Raise InvalidRequest, since MCP servers are set in config.yaml."""
        raise _unsupported("update_mcp_config", "Edit `mcpServers` in config.yaml, and make a new client")

    # Files

    async def upload_files(self, thread_id: str, files: Sequence[FilePath]) -> Json:
        """Upload all of the files, or none. They go with the thread's next message."""
        if isinstance(files, str) or not isinstance(files, Collection):
            raise InvalidRequest('`files` must be a list of paths, such as ["sales.csv"].')
        return await self._bot.call(records.upload, _text("thread_id", thread_id), files)

    async def list_uploads(self, thread_id: str) -> Json:
        found = []
        with contextlib.suppress(NotFound):
            listed = await self._bot.call(files.uploads, _text("thread_id", thread_id))
            found = [records.upload_of(one) for one in listed["files"]]
        return {"files": found, "count": len(found)}

    async def delete_upload(self, thread_id: str, filename: str) -> Json:
        return {**await self._bot.call(files.delete_upload, _text("thread_id", thread_id), filename)}

    async def get_artifact(self, thread_id: str, path: str) -> tuple[bytes, str]:
        """Return the content and media type of a file such as mnt/user-data/outputs/report.pdf."""
        return await self._bot.call(records.artifact, _text("thread_id", thread_id), _text("path", path))

    # Memory

    async def get_memory(self) -> Json:
        """Return the owner's own facts, oldest first. Each method that changes them returns this too."""
        return await self._bot.call(memory.document)

    async def export_memory(self) -> Json:
        return await self.get_memory()

    async def reload_memory(self) -> Json:
        return await self.get_memory()

    async def import_memory(self, memory_data: Mapping[str, Any]) -> Json:
        """Add the facts and summaries of an exported memory to the existing facts."""
        await self._bot.call(memory.merge, memory_data)
        return await self.get_memory()

    async def clear_memory(self) -> Json:
        await self._bot.call(memory_routes.forget_all)
        return await self.get_memory()

    async def create_memory_fact(
        self, content: str, category: str = "context", confidence: float = 0.5
    ) -> Json:
        await self._bot.call(memory_routes.add, _text("content", content))
        return await self.get_memory()

    async def update_memory_fact(
        self,
        fact_id: str,
        content: str | None = None,
        category: str | None = None,
        confidence: float | None = None,
    ) -> Json:
        """Replace a fact's content. The new wording gets a new id."""
        number = await self._bot.call(memory.find, fact_id)
        if content is not None:
            await self._bot.call(memory_routes.replace, number, _text("content", content))
        return await self.get_memory()

    async def delete_memory_fact(self, fact_id: str) -> Json:
        await self._bot.call(memory_routes.forget, await self._bot.call(memory.find, fact_id))
        return await self.get_memory()

    async def get_memory_config(self) -> Json:
        return {"enabled": True, "injection_enabled": True, "max_facts": facts.MAX_FACTS_PER_SCOPE}

    async def get_memory_status(self) -> Json:
        return {"config": await self.get_memory_config(), "data": await self.get_memory()}

    async def _turn(
        self, message: str, thread_id: str | None, overrides: Json, on_event: Callable[[StreamEvent], None]
    ) -> str:
        if others := sorted(overrides.keys() - {"model_name", *_IGNORED}):
            raise _unsupported(others[0], f"A call takes thread_id, model_name, {', '.join(_IGNORED)}")
        name = str(uuid.uuid4()) if thread_id is None else _text("thread_id", thread_id)
        model = self._check_model(overrides.get("model_name") or self._model)
        return await self._bot.call(self._turns.take, name, _text("message", message), model, on_event)

    def _check_model(self, model: str) -> str:
        if model not in (names := [one.name for one in self._settings.models]):
            raise InvalidRequest(f"There is no model {model!r}. Choose from: {', '.join(names)}.")
        return model


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidRequest(f"`{name}` must be a str, not {type(value).__name__}.")
    return value.encode(errors="replace").decode()


def _unsupported(what: str, remedy: str) -> InvalidRequest:
    return InvalidRequest(f"Chital does not support `{what}`. {remedy}.")
