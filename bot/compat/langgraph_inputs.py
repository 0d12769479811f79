"""Pydantic models for the bodies of LangGraph's requests. Keys that do not apply here are ignored."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agent_core.threads.threads import Thread
from bot.api.inputs import Items, Labels, Lenient, Limit, Line, Offset, Strict
from bot.common.api_errors import ApiError


class NewThread(Lenient):
    thread_id: str | None = None
    title: Line = ""
    metadata: Labels | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadChange(Strict):
    title: Line | None = None
    metadata: Labels | None = None


class ThreadSearch(Lenient):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["updated_at", "created_at", "thread_id"] = "updated_at"
    sort_order: Literal["asc", "desc"] = "desc"
    metadata: Labels | None = None
    values: Labels | None = None
    ids: Items[str] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None

    def matches(self, thread: Thread) -> bool:
        return (
            (not self.ids or thread.name in self.ids)
            and (self.metadata or {}).items() <= thread.labels.items()
            and (self.values or {}).items() <= {"title": thread.title}.items()
        )


class GraphMessage(Lenient):
    type: Literal["human", "user"] = "human"
    role: Literal["human", "user"] = "user"
    content: str | Items[dict[str, Any]]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        if not all(isinstance(part.get("text"), str) for part in self.content):
            raise ApiError("invalid", "A message's content may hold only text. Upload images as files.")
        return "\n".join(part["text"] for part in self.content)


class GraphInput(Lenient):
    messages: Annotated[Items[GraphMessage], Field(min_length=1)]


class GraphContext(Lenient):
    model_name: str | None = None


class GraphConfig(Lenient):
    configurable: GraphContext | None = None


class GraphRun(Lenient):
    input: GraphInput
    context: GraphContext | None = None
    config: GraphConfig | None = None
    stream_mode: str | Items[str] = "values"
    if_not_exists: Literal["reject", "create"] = "reject"

    @property
    def model(self) -> str | None:
        """Return the requested model's name, from `context` or from the older `configurable`."""
        places = (self.context, self.config and self.config.configurable)
        return next((place.model_name for place in places if place and place.model_name), None)
