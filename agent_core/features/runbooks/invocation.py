"""One request to run a runbook: checked, written as a command, and read back from one."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from agent_core.features.runbooks.settings import Runbook, Unfit
from agent_core.policy.rules import ALLOW, CallDeniedError, Permissions, ToolAction, decide, format_arguments
from agent_core.policy.settings import Policy, Rule

TOOL_NAME = "runbook"
SKIP_FLAG = "--skip"

_PAIR = re.compile(
    r"""(?P<key>\w++)[=＝](?:
        "(?P<double>(?:[^"]|"")*+)" | '(?P<single>(?:[^']|'')*+)'
        | [“”„](?P<curly>.*?)[“”] | [‘’‚](?P<curly_single>.*?)[‘’]
        | (?P<bare>(?!["'“”„‘’‚])\S*+)
    )(?:\s++|\Z)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class RunbookInvocation:
    book: Runbook
    values: Mapping[str, str]

    @classmethod
    def checked(cls, books: Mapping[str, Runbook], name: str, given: Mapping[str, str]) -> Self:
        """Raises Unfit."""
        if (book := books.get(name.lower())) is None:
            raise Unfit("unknown", name=name[:64])
        return cls(book, book.check(given))

    @property
    def arguments(self) -> list[str]:
        return self.book.arguments(self.values)

    @property
    def words(self) -> str:
        return format_command(self.book.name, self.values)

    @property
    def act(self) -> ToolAction:
        book = self.book
        return ToolAction(
            TOOL_NAME,
            f"{book.name}: {format_arguments(self.arguments)}",
            book.read_only,
            alias=book.name,
            default_rule=ALLOW if book.read_only else Rule("ask", approvals=book.approvals),
            binding=True,
            min_role=book.role,
        )


def refusal_reason(book: Runbook, policy: Policy, standing: Permissions) -> Unfit | None:
    """Why the gate would refuse it, for a person to read."""
    try:
        decide(
            policy, ToolAction(TOOL_NAME, "", book.read_only, alias=book.name, min_role=book.role), standing
        )
    except CallDeniedError:
        if standing.role < book.role:
            return Unfit("needs_role", name=book.name, role=book.role.name, has=standing.role.name)
        return Unfit("frozen" if standing.frozen and not book.read_only else "forbidden", name=book.name)
    return None


def parse(words: str) -> tuple[str, dict[str, str]]:
    """Reads NAME KEY=VALUE... Raises Unfit."""
    name, text, *_ = [*words.split(maxsplit=1), "", ""]
    given: dict[str, str] = {}
    at = 0
    while at < len(text):
        if not (pair := _PAIR.match(text, at)) or pair["key"] in given:
            raise Unfit("syntax")
        kind = pair.lastgroup or ""
        quote = {"double": '"', "single": "'"}.get(kind, "")
        given[pair["key"]], at = pair[kind].replace(quote * 2, quote), pair.end()
    return name, given


def format_command(name: str, values: Mapping[str, str]) -> str:
    """What `parse` reads back as it was."""
    return " ".join([name, *(f"{key}={_quoted(value)}" for key, value in values.items())])


def card_topic(room_id: int, words: str) -> str:
    """Of every card in a room that offers to run this."""
    return f"runbook-{room_id}-{hashlib.sha256(words.encode()).hexdigest()[:24]}"


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.,:/@+-]+", value):
        return value
    quote = "'" if '"' in value else '"'
    return quote + value.replace(quote, quote * 2) + quote
