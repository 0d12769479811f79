"""Searches MCP tools by keyword. Rare words, and words in a tool's name, count the most."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from agent_core.features.mcp.tool_list import McpToolSpec

NAME_WEIGHT = 3
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Japanese, Chinese and Korean


def terms(text: str) -> set[str]:
    """Split text into search terms: words without plural endings, and CJK characters and their pairs."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text)).casefold()
    words = re.findall(rf"[^\W_{_UNSPACED}]+", text)
    found = {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word) for word in words}
    for run in re.findall(f"[{_UNSPACED}]+", text):
        found |= {run[at : at + size] for at in range(len(run)) for size in (1, 2)}
    return found


class ToolIndex:
    def __init__(self, entries: Iterable[McpToolSpec]) -> None:
        self._entries = list(entries)
        self._weights: dict[str, dict[int, int]] = defaultdict(dict)
        for position, entry in enumerate(self._entries):
            for term in terms(" ".join([entry.description, *entry.parameters["properties"]])):
                self._weights[term][position] = 1
            for term in terms(f"{entry.server} {entry.remote}"):
                self._weights[term][position] = NAME_WEIGHT

    def search(self, query: str) -> list[McpToolSpec]:
        """Return the matching tools, best first."""
        if exact := [entry for entry in self._entries if query.strip() in (entry.name, entry.remote)]:
            return exact
        scores: dict[int, float] = defaultdict(float)
        for term in sorted(terms(query) & self._weights.keys()):
            rarity = math.log(1 + len(self._entries) / len(self._weights[term]))
            for position, weight in self._weights[term].items():
                scores[position] += weight * rarity
        ranked = sorted(
            scores, key=lambda position: (-scores[position], len(self._entries[position].remote), position)
        )
        return [self._entries[position] for position in ranked]
