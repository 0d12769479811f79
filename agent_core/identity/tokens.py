"""Stores the API tokens that people have issued. Only a digest of each is kept."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, select, true

from agent_core.common.roles import Role
from agent_core.db.database import Transaction
from agent_core.db.gateway_tables import tokens
from agent_core.db.tables import people


@dataclass(frozen=True)
class Token:
    id: int
    person_id: int
    role: Role
    name: str
    created_at: float
    issuer: str


def add(
    tx: Transaction, digest: str, person_id: int, role: Role, name: str, parent_id: int | None = None
) -> int:
    row = {"digest": digest, "person_id": person_id, "role": role, "name": name, "parent_id": parent_id}
    return tx.insert(tokens, created_at=tx.now, **row)


def find(tx: Transaction, digest: str) -> Token | None:
    return next(iter(_where(tx, tokens.c.digest == digest)), None)


def get(tx: Transaction, token_id: int) -> Token | None:
    return next(iter(_where(tx, tokens.c.id == token_id)), None)


def issued(tx: Transaction, person_id: int | None = None) -> list[Token]:
    """Return one person's tokens, or everybody's."""
    return _where(tx, tokens.c.person_id == person_id if person_id else true())


def revoke(tx: Transaction, token_id: int) -> None:
    """Delete a token. The foreign key also deletes the tokens that it issued, and theirs."""
    tx.execute(tokens.delete().where(tokens.c.id == token_id))


def _where(tx: Transaction, condition: ColumnElement[bool]) -> list[Token]:
    rows = select(*tokens.c["id", "person_id", "role", "name", "created_at"], people.c.name).join(people)
    return [Token(*row) for row in tx.execute(rows.where(condition).order_by(tokens.c.id))]
