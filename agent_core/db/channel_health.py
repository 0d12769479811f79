"""Stores the health of each platform's connection, so that a terminal can show why a chat is silent."""

from dataclasses import dataclass

from sqlalchemy import select

from agent_core.db.database import Transaction
from agent_core.db.tables import links


@dataclass(frozen=True)
class ChannelHealth:
    platform: str
    owner: str
    problem: str
    since: float


def report(tx: Transaction, platform: str, owner: str, problem: str) -> None:
    """Replace a platform's stored health. An empty `problem` means that it is connected."""
    tx.execute(links.delete().where(links.c.platform == platform))
    tx.add(links, vars(ChannelHealth(platform, owner, problem, tx.now)))


def health(tx: Transaction) -> list[ChannelHealth]:
    """Return the last report of every platform."""
    return [ChannelHealth(*row) for row in tx.execute(select(links).order_by(links.c.platform))]
