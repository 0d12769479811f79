"""The settings of the policy: the rules that allow a tool call, ask for approval or deny it."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from agent_core.common.roles import Role
from agent_core.runs.settings import read_rooms
from agent_core.settings import Section, SettingsSources, Value, reader, setting
from agent_core.settings.field_types import AS_INTEGER, AS_KEYWORD, Count, RoleName, Words, read_room

MAX_RULES = 1_000
MAX_APPROVALS = 10
MAX_APPROVAL_MINUTES = 7 * 24 * 60

Effect = Literal["allow", "ask", "deny"]
_ServerNames = Annotated[tuple[str, ...], reader(lambda value, _: value.phrases())]  # a name may hold spaces
_Roles = Annotated[
    tuple[RoleName, ...], reader(lambda value, _: [replace(value, written=word) for word in value.words()])
]
_Rooms = Annotated[
    tuple[str, ...],
    reader(lambda value, sources: [read_room(value, word, sources) for word in value.words()]),
]


class Rule(Section):
    """A rule applies to a call that matches everything that the rule names."""

    heading = "Rules"
    refuses_other_keys = True

    effect: Annotated[Effect, AS_KEYWORD] = setting(
        "ask", "`allow`, `ask` or `deny`", shown_default="required, unless `approvals` is set"
    )
    tools: Words = setting((), "Names of tools. `*` matches any text", key="tool", shown_default="any")
    servers: _ServerNames = setting((), "Names of MCP servers, or `*`", key="server", shown_default="any")
    roles: _Roles = setting((), "Roles of the person who asks", key="role", shown_default="any")
    rooms: _Rooms = setting((), "Chats, each as `platform:chat-id`", key="room", shown_default="any")
    approvals: Annotated[int | None, Field(ge=0, le=MAX_APPROVALS), AS_INTEGER] = setting(
        None,
        "How many operators or admins must approve, besides the person who asked. `0`: that person confirms",
        shown_default="any one operator or admin",
    )

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        values = cls.gather(section, sources)
        for key, value in section.section().items():
            if not (value.entries() and all(value.entries())):  # read as "any", it would widen the rule
                raise section.error(f"has an empty {key}. Fill it in, or leave it out")
        if not (values["effect"].text() or values["approvals"]):
            raise values["effect"].error("must be one of: allow, ask, deny")
        rule = cls.build(values, sources)
        if values["approvals"] and rule.effect != "ask":
            raise values["approvals"].error("goes only with effect: ask")
        return rule


class Policy(Section):
    """The policy decides which tool calls are allowed, and which need approval."""

    heading = "Rules and approvals"
    config_key = "policy"
    refuses_other_keys = True  # a misspelt key could allow too much

    rules: Annotated[tuple[Rule, ...], reader(lambda value, _: value.entries())] = setting(
        (),
        "[Rules](../guides/team.md#rules) for tool calls. The first rule that matches decides",
        max_length=MAX_RULES,
        problem=f"has over {MAX_RULES} rules. Name several tools in one, or use *",
    )
    read_only_tools: Words = setting((), "MCP tools that you know to be read-only")
    trusted_hints: _ServerNames = setting(
        (), "MCP servers that are trusted when they mark a tool as read-only", key="trust_read_only_hints"
    )
    approval_minutes: Count = setting(60, "Minutes until an approval expires", le=MAX_APPROVAL_MINUTES)
    ceilings: dict[str, Role] = Field(default_factory=dict)  # by "platform:chat"

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        rooms = read_rooms(sources.config["rooms"], sources)
        ceilings = {name: room.ceiling for name, room in rooms.items() if room.ceiling}
        return cls.build(cls.gather(section, sources), sources, ceilings=ceilings)
