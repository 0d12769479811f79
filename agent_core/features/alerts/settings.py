"""A hook. Light enough to import before the agent stack."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hook:
    name: str
    token: str = field(repr=False)
    platform: str
    chat: str
    allow_hosts: tuple[str, ...] = ()  # all that its investigations may reach on the web
    investigate: bool = True
    instructions: str = ""  # for its investigations


class AlertHooks(dict[str, Hook]):
    """The configured hooks, by name."""
