"""People, and the platform accounts by which they are known."""

from dataclasses import dataclass

from sqlalchemy import bindparam, or_, select

from agent_core.roles import Role
from agent_core.store.database import Transaction
from agent_core.store.schema import accounts, people


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    language: str
    role: Role | None
    timezone: str = ""


_BY_ACCOUNT = (
    select(people)
    .join(accounts)
    .where(accounts.c.platform == bindparam("platform"), accounts.c.user_id == bindparam("user_id"))
)


def identify(tx: Transaction, platform: str, user_id: str, name: str, language: str) -> Person:
    """The person behind an account, made at first sight. Name and language follow the platform's."""
    row = tx.execute(_BY_ACCOUNT, {"platform": platform, "user_id": user_id}).first()
    if row is None:
        person_id = tx.insert(people.insert(), name=name, language=language)
        tx.execute(accounts.insert(), {"platform": platform, "user_id": user_id, "person_id": person_id})
        return Person(person_id, name, language, None)
    # An adapter that could not look a name up gives the id in its place.
    name, language = row.name if name == user_id else name, language or row.language
    if (name, language) != (row.name, row.language):
        tx.execute(people.update().where(people.c.id == row.id).values(name=name, language=language))
    return Person(row.id, name, language, row.role, row.timezone)


def find(tx: Transaction, platform: str, user_id: str) -> int | None:
    return tx.execute(_BY_ACCOUNT, {"platform": platform, "user_id": user_id}).scalar()


def standing(tx: Transaction, person_id: int) -> tuple[tuple[str, str], Role | None]:
    """The account under which a person is stored, and any role granted in chat."""
    row = tx.execute(select(accounts, people.c.role).join(people).where(people.c.id == person_id)).one()
    return (row.platform, row.user_id), row.role


def set_timezone(tx: Transaction, person_id: int, name: str) -> None:
    tx.execute(people.update().where(people.c.id == person_id).values(timezone=name))


def grant(tx: Transaction, person_id: int, role: Role) -> None:
    tx.execute(people.update().where(people.c.id == person_id).values(role=role))


def anyone_granted(tx: Transaction) -> bool:
    return tx.execute(select(people.c.id).where(people.c.role.is_not(None)).limit(1)).first() is not None


def note_refusal(tx: Transaction, person_id: int, interval: float) -> bool:
    """False, and nothing is noted, if the last refusal was less than `interval` ago."""
    due = or_(people.c.refused_at.is_(None), people.c.refused_at <= tx.now - interval)
    return (
        tx.execute(people.update().where(people.c.id == person_id, due).values(refused_at=tx.now)).rowcount
        > 0
    )
