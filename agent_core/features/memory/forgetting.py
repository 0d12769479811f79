"""Removes a fact for good: from prompts, from search, and from what may be learned."""

import hashlib

from agent_core.db import full_text
from agent_core.db.database import Transaction
from agent_core.features.memory import extraction_queue, facts, message_search, scopes
from agent_core.identity.rooms import Address
from agent_core.outbox import cards

MIN_WORD_OVERLAP = 0.6  # a message with this share of a fact's words repeats it
MAX_SOURCE_MESSAGES = 100


def forget(tx: Transaction, fact: facts.Fact, address: Address) -> None:
    """What the room has yet to learn is dropped too: it may hold the same thing in any wording."""
    delete_and_hide_sources(tx, fact)
    cards.close(tx, f"fact-{fact.id}")
    message_search.record_forgotten(tx, fact.scope, [sorted(_fingerprint(fact.content))])
    extraction_queue.skip(tx, address.room_id)


def forget_all(tx: Transaction, address: Address, person_id: int) -> int:
    """The team's facts stay. Returns how many went."""
    scope = scopes.own_scope(address, person_id)
    if contents := facts.clear(tx, scope):
        message_search.record_forgotten(tx, scope, [sorted(_fingerprint(content)) for content in contents])
    message_search.hide_all(tx, address, person_id)
    extraction_queue.skip(tx, address.room_id)
    return len(contents)


def delete_and_hide_sources(tx: Transaction, fact: facts.Fact, *, before: int | None = None) -> None:
    """Delete it, and hide the turns that state or repeat it: all, or those before a given run."""
    facts.delete(tx, fact)
    where = message_search.every_scope(tx) if fact.scope == scopes.TEAM else [fact.scope]
    lines = message_search.find(tx, where, fact.content, MAX_SOURCE_MESSAGES) if where else []
    # A fact names whom it is about, while that person says "I".
    marks, names = _fingerprint(fact.content), _fingerprint(" ".join(line.speaker or "" for line in lines))
    marks = marks - names or marks
    sources = {
        line.run_id for line in lines if len(marks & _fingerprint(line.text)) >= MIN_WORD_OVERLAP * len(marks)
    }
    message_search.hide(
        tx, [run for run in (*sources, fact.run_id) if run and (before is None or run < before)]
    )


def was_forgotten(fingerprints: list[list[str]], content: str) -> bool:
    """The same words, or a few more or fewer. With one word in place of another, it is a new fact."""
    marks = _fingerprint(content)
    pairs = (sorted((marks, set(old)), key=len) for old in fingerprints)
    return any(fewer <= more and 2 * len(fewer) >= len(more) > 0 for fewer, more in pairs)


def _fingerprint(text: str) -> set[str]:
    """Enough to know it again, without keeping it. The start of a word stands for all its forms."""
    stems = (term if not term.isalpha() else term.removesuffix("s")[:6] for term in full_text.terms(text))
    return {hashlib.sha256(stem.encode()).hexdigest()[:6] for stem in stems}
