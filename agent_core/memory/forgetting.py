"""Removes a fact for good: from prompts, from search, and from what may be learned."""

import hashlib

from agent_core.store import facts, said, search
from agent_core.store.database import Transaction

ALIKE = 0.6  # the share of words in common at which two texts say the same
MOST_SOURCES = 100


def forget(tx: Transaction, fact: facts.Fact, *, find_sources: bool = True) -> None:
    facts.delete(tx, fact)
    marks = _fingerprint(fact.content)
    said.note_forgotten(tx, fact.scope, sorted(marks))
    # It may have been said more than once, and in other words.
    lines = said.find(tx, fact.scope, fact.content, MOST_SOURCES) if find_sources else []
    sources = {line.run_id for line in lines if len(marks & _fingerprint(line.text)) >= ALIKE * len(marks)}
    said.hide(tx, sources | ({fact.run_id} if fact.run_id else set()))


def was_forgotten(fingerprints: list[list[str]], content: str) -> bool:
    marks = _fingerprint(content)
    return any(len(marks.intersection(old)) >= ALIKE * len(marks.union(old)) for old in fingerprints)


def _fingerprint(text: str) -> set[str]:
    """Enough to know it again, without keeping it. The start of a word stands for all its forms."""
    stems = (term if not term.isalpha() else term.removesuffix("s")[:6] for term in search.terms(text))
    return {hashlib.sha256(stem.encode()).hexdigest()[:6] for stem in stems}
