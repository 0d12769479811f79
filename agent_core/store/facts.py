"""Long-term memory. Every function takes a scope, and none can see past it."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, bindparam, func, select

from agent_core.store.database import Transaction
from agent_core.store.rooms import Address
from agent_core.store.schema import facts

LONGEST = 1_000  # characters
MOST = 10_000  # in one scope
SEARCH_TERMS = 16


class FactRefused(Exception):
    def __init__(self, reason: Literal["too_long", "full"]) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Scope:
    kind: Literal["person", "room"]
    id: int

    @classmethod
    def of(cls, address: Address, person_id: int) -> "Scope":
        """A person's facts serve only their private chats. In a group, facts are the room's."""
        return cls("person", person_id) if address.private else cls("room", address.room_id)


@dataclass(frozen=True)
class Fact:
    id: int
    content: str


_FACTS = select(facts.c.id, facts.c.content).order_by(facts.c.id.desc())
_NEWEST = _FACTS.where(facts.c.scope == bindparam("kind"), facts.c.scope_id == bindparam("id")).limit(
    bindparam("limit")
)


def add(tx: Transaction, scope: Scope, content: str, author_id: int, run_id: int | None = None) -> int:
    """Adding a fact that is there already returns its id."""
    content = " ".join(content.split())
    if len(content) > LONGEST:
        raise FactRefused("too_long")
    if same := tx.execute(_FACTS.where(_within(scope), facts.c.content == content)).first():
        return int(same.id)
    if count(tx, scope) >= MOST:
        raise FactRefused("full")
    row = {"scope": scope.kind, "scope_id": scope.id, "author_id": author_id, "run_id": run_id}
    return tx.insert(facts.insert(), content=content, created_at=tx.now, **row)


def count(tx: Transaction, scope: Scope) -> int:
    return int(tx.execute(select(func.count()).where(_within(scope))).scalar_one())


def newest(tx: Transaction, scope: Scope, limit: int) -> list[Fact]:
    return [Fact(*row) for row in tx.execute(_NEWEST, {**vars(scope), "limit": limit})]


def containing(tx: Transaction, scope: Scope, text: str) -> list[Fact]:
    """Newest first. Compared here, since SQL folds the case of ASCII letters only."""
    text = " ".join(text.casefold().split())
    return [fact for fact in newest(tx, scope, MOST) if text in fact.content.casefold()]


def search(tx: Transaction, scope: Scope, query: str, limit: int) -> list[Fact]:
    """Those with the most of the query's words first."""
    terms = query.casefold().split()[:SEARCH_TERMS]

    def hits(fact: Fact) -> int:
        return sum(map(fact.content.casefold().__contains__, terms))

    found = [fact for fact in newest(tx, scope, MOST) if hits(fact) or not terms]
    return sorted(found, key=hits, reverse=True)[:limit]


def delete(tx: Transaction, scope: Scope, fact_id: int) -> Fact | None:
    if not 0 < fact_id < 2**31:
        return None
    deletion = facts.delete().where(_within(scope), facts.c.id == fact_id)
    row = tx.execute(deletion.returning(facts.c.id, facts.c.content)).first()
    return Fact(*row) if row else None


def delete_all(tx: Transaction, scope: Scope) -> int:
    return tx.execute(facts.delete().where(_within(scope))).rowcount


def _within(scope: Scope) -> ColumnElement[bool]:
    return (facts.c.scope == scope.kind) & (facts.c.scope_id == scope.id)
