"""What a request may hold. Our own bodies refuse unknown keys; LangGraph's have many that do not apply."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from agent_core.policy import audit
from agent_core.threads.threads import Thread
from bot.common.api_errors import Refusal

T = TypeVar("T")

MOST_ITEMS = 1_000  # of a list, in a body or on a page

Id = Annotated[int, Field(ge=1, le=999_999_999)]
Limit = Annotated[int, Field(ge=1, le=MOST_ITEMS)]
Offset = Annotated[int, Field(ge=0, le=999_999_999)]
Line = Annotated[str, Field(max_length=200)]
Labels = dict[str, Any]
# An error, or a model, takes hundreds of times the bytes that its item had in the body.
Items = Annotated[list[T], Field(max_length=MOST_ITEMS, fail_fast=True)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Lenient(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Page(Strict):
    limit: Limit = 50
    offset: Offset = 0


class Earlier(Strict):
    limit: Limit = 50
    before: Id | None = None


class Trail(Earlier):
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    person: Line = ""
    chat: Line = ""
    tool: Line = ""
    outcome: Annotated[str, Field(pattern=f"^({'|'.join(audit.OUTCOMES)}|)$")] = ""


class FactPage(Page):
    query: Line = ""


class Following(Strict):
    after: str | None = None
    until: Literal["settled"] | None = None


class Viewing(Strict):
    download: bool = False


class Linking(Strict):
    path: Annotated[str, Field(max_length=8_000)]


class SkillFilter(Strict):
    enabled_only: bool = False


class Installing(Strict):
    replace: bool = False


class Period(Strict):
    days: Annotated[int, Field(ge=1, le=366)] = 30
    everybody: bool = False


class NewToken(Strict):
    name: Line = ""
    role: Literal["viewer", "member", "operator", "admin"]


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


class NewMessage(Strict):
    text: str = ""
    files: Items[str] | None = None
    model: str | None = None


class Press(Strict):
    message_id: Id
    action: Line


class Markdown(Strict):
    texts: Items[str]


class SkillSwitch(Strict):
    enabled: bool


class Wording(Lenient):
    content: str


class NewFact(Wording):
    team: bool = False


class ScheduleAction(Strict):
    action: Literal["pause", "resume", "run", "confirm"]


class Vote(Strict):
    verdict: Literal["approve", "approve_server", "deny"]


class GraphMessage(Lenient):
    type: Literal["human", "user"] = "human"
    role: Literal["human", "user"] = "user"
    content: str | Items[dict[str, Any]]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        if not all(isinstance(part.get("text"), str) for part in self.content):
            raise Refusal("invalid", "A message's content may hold only text. Upload images as files.")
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
        """Before LangGraph had `context`, its callers used `configurable`."""
        places = (self.context, self.config and self.config.configurable)
        return next((place.model_name for place in places if place and place.model_name), None)
