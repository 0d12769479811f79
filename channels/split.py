"""Splits Markdown into parts that each fit a platform's limit and are readable alone."""

import itertools
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from markdown_it.token import Token

from channels.markdown import escape_block_marker, is_blank, is_language, parse_blocks

_QUOTE_MARKER = re.compile(r" *> ?")
_ITEM_MARKER = re.compile(r" *(?:[-+*]|\d+[.)])(?: {1,4}(?! )| ?)")
_MARGIN = re.compile(r"[\s>]*(?:(?:[-+*]|\d+[.)])\s+)*")
_SPAN = re.compile(
    r"\\.|(?<!`)(`++)[^`]++\1|!?\[[^\[\]]*+\]\([^\s)]*+\)|(\*{1,3}|~~|\b_)(?=\S).{1,1000}?(?<=\S)\2",
    re.DOTALL,
)
_BREAKS = (re.compile(r"\n"), re.compile(r"[ \t]+|[。！？；，、]"))
_JOINER = "\u200d"


def split(markdown: str, limit: int, measure: Callable[[str], int]) -> Iterator[str]:
    """Yield parts with `measure(part) <= limit`, cut between blocks, else lines, else words.

    A part that begins inside a list item, quote, fence or table opens it again.
    Raises ValueError if the limit is too small for a single character.
    """
    text = markdown.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if is_blank(text):
        return
    if len(text) <= 2 * limit and measure(text) <= limit:
        yield text
        return
    source, start, reach = _Source(text), 0, limit
    while start < len(text):
        end, part, reach = _fit(source, start, reach, limit, measure)
        if not is_blank(text[start:end]) and any(map(_is_visible, parse_blocks(part))):
            yield part
        start = end


def _fit(
    source: "_Source", start: int, reach: int, limit: int, measure: Callable[[str], int]
) -> tuple[int, str, int]:
    """Return the end and text of the part at `start`, and the expected length of the next.

    Measuring is the costly step, so each try is scaled by the size of the last.
    """
    source.read(start + reach)
    head = source.reopening(start)
    framed = not head or measure(head) <= limit * 0.6  # else the frame would crowd out the content
    fitting, shrunk = None, False
    while True:
        end = source.cut(start, start + reach)
        part = source.part(start, end) if framed else source.text[start:end].strip()
        size = measure(part)
        room = max(1, int((end - start) * min(0.98 * limit / max(size, 1), 4)))
        if size <= limit:
            fitting = end, part, max(room, reach)
            if shrunk or end == len(source.text) or room < reach * 1.2 + 1:
                return fitting
            reach = room
        elif fitting:
            return fitting
        elif end - start > 1:
            reach, shrunk = max(room, (end - start) // 2), True
        elif framed:
            reach, framed, shrunk = limit, False, False
        else:
            raise ValueError(f"a limit of {limit} is too small for the character {part!r}")


def _is_visible(token: Token) -> bool:
    return token.type in ("hr", "list_item_open") or not (is_blank(token.content) and is_language(token.info))


@dataclass(frozen=True)
class _Container:
    """Describes a quote or a list item."""

    line: int
    marker: str

    @property
    def margin(self) -> str:
        return self.marker if ">" in self.marker else " " * len(self.marker)


@dataclass(frozen=True)
class _Block:
    """Describes a block that holds no others, from its first line to just before `end`."""

    kind: str
    line: int
    end: int
    containers: tuple[_Container, ...]
    fence: str = ""


class _Source:
    """Holds the text and its block structure, which is parsed only as far as the parts need."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._lines = text.split("\n")
        self._offsets = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        self._lines_read = 0
        self._blocks: dict[int, _Block] = {}  # by each of their lines

    def read(self, position: int) -> None:
        # A line may turn out to be a table's header or a fence's last, so look a little further.
        if self._lines_read >= min(self._line_at(position) + 3, len(self._lines)):
            return
        self._lines_read = self._line_at(2 * position) + 3
        self._blocks = {}
        containers: tuple[_Container, ...] = ()
        for token in parse_blocks("\n".join(self._lines[: self._lines_read])):
            first, end = token.map or (0, 0)
            if token.type in ("blockquote_open", "list_item_open"):
                pattern = _QUOTE_MARKER if token.type == "blockquote_open" else _ITEM_MARKER
                marker = pattern.match(self._content(first, containers))
                containers += (_Container(first, marker[0].removesuffix(" ") + " " if marker else ""),)
            elif token.type in ("blockquote_close", "list_item_close"):
                containers = containers[:-1]
            elif token.type in ("paragraph_open", "heading_open", "table_open", "fence", "code_block", "hr"):
                block = _Block(token.type.removesuffix("_open"), first, end, containers, token.markup)
                self._blocks.update(dict.fromkeys(range(first, end), block))

    def cut(self, start: int, furthest: int) -> int:
        """Return the best position to end a part: after `start`, and no later than `furthest`."""
        self.read(furthest)
        if furthest >= len(self.text):
            return len(self.text)
        halfway = (start + furthest) // 2
        lines = range(self._line_at(furthest), self._line_at(start), -1)
        openings = [n for n in lines if self._offsets[n] > halfway and self._opens_block(n)]
        if openings:
            return self._offsets[min(openings, key=self._depth)]
        block = self._blocks.get(self._line_at(furthest))
        if block is None or block.kind not in ("paragraph", "heading"):
            # A line of code or a row stays whole even if that leaves this part short.
            line = next(filter(self._can_cut_before, lines), None)
            if line is not None:
                return self._offsets[line]
            return self._cut_words(start, halfway, furthest, [], _BREAKS[1:])
        begin = max(start, self._offsets[block.line])
        spans = [span.span() for span in _SPAN.finditer(self.text, begin, 2 * furthest - start)]
        return self._cut_words(start, halfway, furthest, spans, _BREAKS)

    def part(self, start: int, end: int) -> str:
        first = self._line_at(start)
        block, body = self._blocks.get(first), self.text[start:end]
        at_line_start = start == self._offsets[first]
        if block and start > self._offsets[block.line] and block.kind in ("fence", "table"):
            if not at_line_start:
                body = self._margin(block) + body
        elif block:
            if at_line_start:
                body = _strip_markers(body, first, tuple(c for c in block.containers if c.line < first))
            if block.kind == "code_block" and not at_line_start:
                body = "    " + body
            elif block.kind != "code_block" and start > self._offsets[block.line]:
                body = body.lstrip(" \t")
                body = body if body.startswith("```") and _SPAN.match(body) else escape_block_marker(body)
        text, closing = self.reopening(start) + body, self._closing(end)
        return text.removesuffix("\n") + closing if closing else text.rstrip().lstrip("\n")

    def reopening(self, position: int) -> str:
        """Return the markers, fence line or table header that a part starting here must repeat."""
        line = self._line_at(position)
        block = self._blocks.get(line)
        if block is None:
            return ""
        markers = "".join(c.marker for c in block.containers if self._offsets[c.line] < position)
        if position == self._offsets[block.line] or block.kind not in ("fence", "table"):
            return markers
        head = f"{markers}{self._content(block.line, block.containers)}\n"
        return f"{head}{self._lines[block.line + 1]}\n" if block.kind == "table" else head

    def _closing(self, position: int) -> str:
        block = self._blocks.get(self._line_at(position))
        if block and block.kind == "fence" and self._offsets[block.line] < position < len(self.text):
            return f"\n{self._margin(block)}{block.fence}"
        return ""

    def _cut_words(
        self,
        start: int,
        halfway: int,
        furthest: int,
        spans: list[tuple[int, int]],
        breaks: tuple[re.Pattern[str], ...],
    ) -> int:
        inside = {position for first, end in spans for position in range(first + 1, end)}
        for pattern in breaks:
            ends = [found.end() for found in pattern.finditer(self.text, halfway, furthest)]
            for end in reversed(ends):
                if end not in inside and not _splits_character(self.text, start, end):
                    return end
        for avoided in (inside, set()):
            for end in range(furthest, start, -1):
                if end not in avoided and not _splits_character(self.text, start, end):
                    return end
        return furthest

    def _opens_block(self, line: int) -> bool:
        """Return whether a block starts on this line. A heading stays with the block after it."""
        block, previous = self._blocks.get(line), self._blocks.get(line - 1) or self._blocks.get(line - 2)
        return block is not None and block.line == line and not (previous and previous.kind == "heading")

    def _can_cut_before(self, line: int) -> bool:
        """Return whether a cut before this line leaves no fence or table empty."""
        block = self._blocks.get(line)
        if block is None or block.line == line:
            return True
        if block.kind == "fence":
            closes = line == block.end - 1 and self._lines[line].strip(" \t>").startswith(block.fence)
            return line > block.line + 1 and not closes
        return block.kind != "table" or line > block.line + 2

    def _depth(self, line: int) -> int:
        return sum(container.line < line for container in self._blocks[line].containers)

    def _margin(self, block: _Block) -> str:
        opening = self._content(block.line, block.containers)
        indent = opening[: len(opening) - len(opening.lstrip(" "))]
        return "".join(container.margin for container in block.containers) + indent

    def _content(self, line: int, containers: tuple[_Container, ...]) -> str:
        return _strip_markers(self._lines[line], line, containers)

    def _line_at(self, position: int) -> int:
        return bisect_right(self._offsets, position) - 1


def _strip_markers(text: str, line: int, containers: tuple[_Container, ...]) -> str:
    """Remove the markers or margins of containers from the start of a line."""
    text = _MARGIN.sub(lambda margin: margin[0].expandtabs(4), text, count=1) if containers else text
    for container in containers:
        width = len(container.marker)
        if ">" in container.marker:
            text = text[marker.end() :] if (marker := _QUOTE_MARKER.match(text)) else text
        elif container.line == line:
            text = text[width:]
        else:
            text = text[:width].lstrip(" ") + text[width:]
    return text


def _splits_character(text: str, start: int, position: int) -> bool:
    """Return whether the characters on either side of a position are shown as one."""
    before, after = text[position - 1], text[position]
    if _is_flag_half(after):
        preceding = (text[index] for index in range(position - 1, start - 1, -1))
        return sum(1 for _ in itertools.takewhile(_is_flag_half, preceding)) % 2 == 1
    return (
        _JOINER in (before, after)
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= after <= "\U000e007f"  # tags, which spell the flags of regions
    )


def _is_flag_half(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"
