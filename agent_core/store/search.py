"""Full-text search, on SQLite's FTS5. Chinese has no spaces, so it is indexed as pairs of characters."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import text

from agent_core.store.database import Transaction

Index = Literal["search_facts", "search_messages"]

MOST_TERMS = 24
READ_CHARS = 20_000
HITS_PER_TERM = 200  # the newest; a word in more texts than this says little about any of them

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_CJK}]+)|([^\W_{_CJK}]+)")
_COMMON = re.compile(
    "a|an|and|are|as|at|be|by|can|do|does|for|from|has|have|how|i|in|is|it|me|my|of|on|or|our|please|"
    "s|so|that|the|this|to|us|was|we|what|when|where|which|who|why|will|with|you|your"
)


def terms(source: str) -> list[str]:
    found = []
    for cjk, word in _RUN.findall(unicodedata.normalize("NFKC", source[:READ_CHARS]).casefold()):
        if cjk:
            found += [cjk[n : n + 2] for n in range(max(len(cjk) - 1, 1))]
        elif not _COMMON.fullmatch(word):
            found.append(word)
    return list(dict.fromkeys(found))


def add(tx: Transaction, index: Index, row_id: int, scope: str, source: str) -> None:
    singles = dict.fromkeys(re.findall(f"[{_CJK}]", source[:READ_CHARS]))  # for a query of one character
    row = {"id": row_id, "scope": scope, "terms": " ".join([*terms(source), *singles])}
    tx.execute(text(f"INSERT INTO {index} (rowid, scope, terms) VALUES (:id, :scope, :terms)"), row)


def remove(tx: Transaction, index: Index, row_id: int) -> None:
    tx.execute(text(f"DELETE FROM {index} WHERE rowid = :id"), {"id": row_id})


def last(tx: Transaction, index: Index) -> int:
    return tx.execute(text(f"SELECT rowid FROM {index} ORDER BY rowid DESC LIMIT 1")).scalar() or 0


def find(tx: Transaction, index: Index, scopes: Sequence[str], query: str, limit: int) -> list[int]:
    """Best first: those with the most of the query's rarest words, and then the newest."""
    wanted = terms(query)
    if len(wanted) > MOST_TERMS:  # a long message says what it wants at one end or the other
        wanted = wanted[: MOST_TERMS // 2] + wanted[-MOST_TERMS // 2 :]
    hits = text(
        f"SELECT group_concat(rowid) FROM "
        f"(SELECT rowid FROM {index} WHERE {index} MATCH :match ORDER BY rowid DESC LIMIT {HITS_PER_TERM})"
    )
    scores: Counter[int] = Counter()
    for term in wanted:  # letters and digits only, so none can be read as an operator
        if found := tx.execute(hits, {"match": f'terms:"{term}" AND scope:({" OR ".join(scopes)})'}).scalar():
            ids = found.split(",")
            weight = round(100 * math.log(2 * HITS_PER_TERM / len(ids)))
            scores.update(dict.fromkeys(map(int, ids), weight))
    return sorted(scores, key=lambda row_id: (scores[row_id], row_id), reverse=True)[:limit]
