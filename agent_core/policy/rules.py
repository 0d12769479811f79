"""Whether a call is allowed, needs approval or is refused. A pure decision."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from agent_core.common.roles import Role
from agent_core.common.translation import escape_invisible
from agent_core.policy.settings import Policy, Rule

ALLOW, ASK = Rule("allow"), Rule("ask")


class CallDeniedError(Exception):
    """Its text is for the model."""


@dataclass(frozen=True)
class ToolAction:
    """What a call would do."""

    tool: str
    shown: str  # exactly what will run, as an approver sees it
    read_only: bool = False
    can_run_read_only: bool = False  # it can be made to run without writing or reaching anything
    server: str = ""
    alias: str = ""  # another name that a rule may know it by
    default_rule: Rule = ALLOW  # where no rule of the operator's matches
    binding: bool = False  # a rule may make `usually` stricter, but not lift it
    min_role: Role = Role.viewer


@dataclass(frozen=True)
class Permissions:
    """Whose run it is, and where, as things are now."""

    role: Role
    rooms: tuple[str, ...]  # the names of its one room
    frozen: bool = False

    @property
    def read_only(self) -> bool:
        return self.frozen or self.role < Role.member


def decide(policy: Policy, act: ToolAction, standing: Permissions) -> Rule:
    """The rule that allows the call, or asks about it. Raises Denied."""
    if standing.read_only and not (act.read_only or act.can_run_read_only):
        cause = "The bot is frozen" if standing.frozen else "This run is a viewer's"
        raise CallDeniedError(f"{cause}, so it may use only read-only tools.")
    if standing.role < act.min_role:
        raise CallDeniedError(
            f"this needs the role {act.min_role.name}, and the speaker is a {standing.role.name}."
        )
    rule = next((rule for rule in policy.rules if _matches(rule, act, standing)), act.default_rule)
    if act.binding:
        rule = max(rule, act.default_rule, key=_strictness)
    if rule.effect == "deny":
        raise CallDeniedError("the operator's policy forbids this here. Do not try to get around that.")
    return rule


def format_arguments(arguments: object) -> str:
    """As JSON in which nothing can hide: no character that is invisible, or turns the text around."""
    return escape_invisible(json.dumps(arguments, ensure_ascii=False))


def matches_any(patterns: Iterable[str], *names: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns for name in names if name)


def _matches(rule: Rule, act: ToolAction, standing: Permissions) -> bool:
    # A rule that frees our own write_file must not free every server's.
    alias = act.alias if rule.servers or _strictness(rule) >= _strictness(act.default_rule) else ""
    return (
        (not rule.tools or matches_any(rule.tools, act.tool, alias))
        and (not rule.servers or matches_any(rule.servers, act.server))
        and (not rule.roles or standing.role in rule.roles)
        and (not rule.rooms or any(name in rule.rooms for name in standing.rooms))
    )


def _strictness(rule: Rule) -> tuple[int, float]:
    return ("allow", "ask", "deny").index(rule.effect), 0.5 if rule.approvals is None else rule.approvals
