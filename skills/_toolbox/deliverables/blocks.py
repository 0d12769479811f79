"""Defines the blocks of a document's outline, which every output format is written from."""

import re
from dataclasses import dataclass
from functools import cached_property

from deliverables.look import width

_FIGURE = re.compile(r"[-+−–(<>≈~$€£¥￥ ]*\d[\d.,]*\s?[^\d\s]{0,4}|[-–—]?|n/a", re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str = ""


Text = list[Span]


def plain(text: Text) -> str:
    return "".join(span.text for span in text)


@dataclass
class Heading:
    level: int  # 1 to 3, below the title
    text: Text


@dataclass
class Paragraph:
    text: Text


@dataclass
class Quote:
    text: Text


@dataclass
class Item:
    depth: int
    number: int | None
    text: Text
    first: int  # the number that its list starts at


@dataclass
class Code:
    text: str


@dataclass
class Picture:
    data: bytes
    format: str
    aspect: float  # width over height
    caption: str


@dataclass
class Figures:
    """Holds key figures, which are shown large."""

    pairs: list[tuple[str, str]]  # label, value


@dataclass
class Table:
    rows: list[list[Text]]  # the header first

    @cached_property
    def numeric(self) -> list[bool]:
        """Return for each column whether it holds numbers, which are aligned to the right."""
        columns = zip(*self.rows, strict=True)
        return [
            index > 0 and all(_FIGURE.fullmatch(plain(cell)) for cell in column[1:])
            for index, column in enumerate(columns)
        ]

    @cached_property
    def shares(self) -> list[float]:
        """Return each column's share of the table's width."""
        columns = zip(*self.rows, strict=True)
        needs = [min(40, max(width(plain(cell)) for cell in column)) + 6 for column in columns]
        return [need / sum(needs) for need in needs]


Block = Heading | Paragraph | Quote | Item | Code | Picture | Figures | Table


@dataclass
class Outline:
    title: str
    subtitle: Text
    blocks: list[Block]
    language: str  # zh-CN or en-US
