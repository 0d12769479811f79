"""What a request may hold. Our own bodies refuse unknown keys; LangGraph's have many that do not apply."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from agent_core.store import audit
from bot.service.errors import Refusal

LARGEST_LABELS = 16_384  # characters of JSON


def _small(labels: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(labels, allow_nan=False)) > LARGEST_LABELS:
        raise ValueError(f"it may have {LARGEST_LABELS:,} characters of JSON")
    return labels


Id = Annotated[int, Field(ge=1, le=999_999_999)]
Limit = Annotated[int, Field(ge=1, le=1_000)]
Offset = Annotated[int, Field(ge=0, le=999_999_999)]
Line = Annotated[str, Field(max_length=200)]
Labels = Annotated[dict[str, Any], AfterValidator(_small)]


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


class NewMessage(Strict):
    text: str = ""
    files: list[str] | None = None
    model: str | None = None


class Press(Strict):
    message_id: Id
    action: Line


class Markdown(Strict):
    texts: Annotated[list[str], Field(max_length=1_000)]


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
    content: str | list[dict[str, Any]]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        if not all(isinstance(part.get("text"), str) for part in self.content):
            raise Refusal("invalid", "A message's content may hold only text. Upload images as files.")
        return "\n".join(part["text"] for part in self.content)


class GraphInput(Lenient):
    messages: Annotated[list[GraphMessage], Field(min_length=1)]


class GraphContext(Lenient):
    model_name: str | None = None


class GraphRun(Lenient):
    input: GraphInput
    context: GraphContext | None = None
    stream_mode: str | list[str] = "values"
    if_not_exists: Literal["reject", "create"] = "reject"
