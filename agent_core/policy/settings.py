"""What the operator allows. Light enough to import before the agent stack."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agent_core.common.roles import Role

Effect = Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class Rule:
    """It holds for a call that matches all that it names. Tools and servers may be named with `*`."""

    effect: Effect
    tools: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()
    rooms: tuple[str, ...] = ()  # as "platform:chat"
    # Operators or admins other than the one who asked. 0: the asker confirms. None: any one of them will do.
    approvals: int | None = None


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...] = ()  # the first that matches decides
    read_only_tools: tuple[str, ...] = ()  # MCP tools that the operator vouches for
    trusted_hints: tuple[str, ...] = ()  # MCP servers whose own read-only marks are believed
    ceilings: Mapping[str, Role] = field(default_factory=dict)  # by "platform:chat"
    approval_minutes: float = 60
