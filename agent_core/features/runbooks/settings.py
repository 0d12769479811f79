"""A runbook, and the checks on what it is given. Light enough to import before the agent stack."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent_core.common.roles import Role

LONGEST_VALUE = 2_000
MATCH_SECONDS = 0.1  # of CPU
LISTED_CHOICES = 30

# Any other brace stands for itself, so PromQL, JSON and a shell's ${NAME} need no escaping.
PLACEHOLDER = re.compile(r"(?<![\\$])\{([A-Za-z_]\w*)\}", re.ASCII)
_FILLED = re.compile(rf"{PLACEHOLDER.pattern}|\\(\{{\w+\}})", re.ASCII)


class Unfit(Exception):
    """A request that no runbook takes. The catalogue has its words, under `key`."""

    def __init__(self, reason: str, /, **values: object) -> None:
        super().__init__(reason)
        self.key, self.values = f"runbook.{reason}", values


@dataclass(frozen=True)
class Parameter:
    name: str
    choices: tuple[str, ...] = ()
    pattern: str = ""  # if there are no choices

    @property
    def form(self) -> str:
        more = "|…" * (len(self.choices) > LISTED_CHOICES)
        return "|".join(self.choices[:LISTED_CHOICES]) + more or f"/{self.pattern}/"

    def check(self, value: str) -> str:
        """Returns it as the operator spelt it: phones add capitals."""
        if self.choices:
            alike = [choice for choice in self.choices if choice.casefold() == value.casefold()]
            if value not in alike and len(alike) != 1:
                raise Unfit("not_a_choice", key=self.name, form=self.form)
            return value if value in alike else alike[0]
        if len(value) > LONGEST_VALUE:
            raise Unfit("too_long", key=self.name, limit=f"{LONGEST_VALUE:,}")
        if not value.strip() or not value.isprintable() or value.lstrip().startswith("-"):
            raise Unfit("unsafe", key=self.name)
        if not self._matches(value):
            raise Unfit("no_match", key=self.name, form=self.form)
        return value

    def _matches(self, value: str) -> bool:
        import regex  # unlike `re`, it can give up on a pattern that backtracks for ever

        try:  # Its clock is the whole process's, so no other thread may run meanwhile.
            found = regex.fullmatch(self.pattern, value, regex.ASCII, concurrent=False, timeout=MATCH_SECONDS)
        except TimeoutError:
            raise Unfit("slow_pattern", key=self.name) from None
        return bool(found)


@dataclass(frozen=True)
class Runbook:
    name: str
    command: tuple[str, ...]
    description: str = ""
    parameters: tuple[Parameter, ...] = ()
    role: Role = Role.member
    approvals: int = 1
    read_only: bool = False
    timeout: int = 60  # seconds
    folder: Path = Path("/")  # in which it runs
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # to be redacted everywhere
    private: frozenset[str] = field(default=frozenset(), repr=False)  # to be redacted in its own output

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(f"{parameter.name}={parameter.form}" for parameter in self.parameters)])

    def program(self) -> str | None:
        """Its full path, if it is there and may be run."""
        name = self.command[0]
        wanted = str(self.folder / name) if os.sep in name else name
        found = shutil.which(wanted, path=self.env.get("PATH"))
        return found and str(Path(found).absolute())

    def check(self, given: Mapping[str, str]) -> dict[str, str]:
        """Raises Unfit."""
        values = {key.lower(): value for key, value in given.items()}
        if len(values) != len(given) or values.keys() != {p.name.lower() for p in self.parameters}:
            raise Unfit("wrong_keys", usage=self.usage)
        return {p.name: p.check(values[p.name.lower()]) for p in self.parameters}

    def arguments(self, values: Mapping[str, str]) -> list[str]:
        """In one pass, so that a value which looks like a placeholder stays as it is."""
        return [_FILLED.sub(lambda found: found[2] or values[found[1]], word) for word in self.command]


class Runbooks(dict[str, Runbook]):
    """The configured runbooks, by name."""

    @property
    def secrets(self) -> set[str]:
        return {text for runbook in self.values() for text in runbook.secrets}
