"""Forgets a fact permanently: removes it from prompts and search, and keeps it from being learned again."""

import hashlib

from agent_core.db import full_text
from agent_core.db.database import Transaction
from agent_core.features.memory import extraction_queue, facts, message_search, scopes
from agent_core.identity.rooms import Address
from agent_core.outbox import cards

MIN_WORD_OVERLAP = 0.6  # a message with this share of a fact's words repeats it
MAX_SOURCE_MESSAGES = 100


def forget(tx: Transaction, fact: facts.Fact, address: Address) -> None:
    """Forget a fact. The room's unlearned turns are skipped too, as they may say it in other words."""
    delete_and_hide_sources(tx, fact)
    cards.close(tx, f"fact-{fact.id}")
    message_search.record_forgotten(tx, fact.scope, [sorted(_fingerprint(fact.content))])
    extraction_queue.skip(tx, address.room_id)


def forget_all(tx: Transaction, address: Address, person_id: int) -> int:
    """Forget all facts of the person or the room, but not the team's. Return how many there were."""
    scope = scopes.own_scope(address, person_id)
    if contents := facts.clear(tx, scope):
        message_search.record_forgotten(tx, scope, [sorted(_fingerprint(content)) for content in contents])
    message_search.hide_all(tx, address, person_id)
    extraction_queue.skip(tx, address.room_id)
    return len(contents)


def delete_and_hide_sources(tx: Transaction, fact: facts.Fact, *, before: int | None = None) -> None:
    """Delete a fact, and hide the turns that state it: all, or only those before the run `before`."""
    facts.delete(tx, fact)
    within = message_search.every_scope(tx) if fact.scope == scopes.TEAM else [fact.scope]
    messages = message_search.find(tx, within, fact.content, MAX_SOURCE_MESSAGES) if within else []
    # Names are ignored: a fact names the person, who says "I" in the message.
    words, names = (
        _fingerprint(fact.content),
        _fingerprint(" ".join(message.speaker or "" for message in messages)),
    )
    words = words - names or words
    sources = {
        message.run_id
        for message in messages
        if len(words & _fingerprint(message.text)) >= MIN_WORD_OVERLAP * len(words)
    }
    message_search.hide(
        tx, [run for run in (*sources, fact.run_id) if run and (before is None or run < before)]
    )


def was_forgotten(fingerprints: list[list[str]], content: str) -> bool:
    """Return whether the text matches a forgotten fact.

    It matches if it has the same words, or a few more or fewer. If a word is replaced, it is a new fact.
    """
    words = _fingerprint(content)
    pairs = (sorted((words, set(old)), key=len) for old in fingerprints)
    return any(fewer <= more and 2 * len(fewer) >= len(more) > 0 for fewer, more in pairs)


def _fingerprint(text: str) -> set[str]:
    """Hash the stems of the text's words, so that it can be recognised without being stored."""
    stems = (term if not term.isalpha() else term.removesuffix("s")[:6] for term in full_text.terms(text))
    return {hashlib.sha256(stem.encode()).hexdigest()[:6] for stem in stems}
