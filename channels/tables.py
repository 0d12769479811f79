"""Lays out a table for a fixed-width font, on platforms that have no tables."""

from collections.abc import Callable, Iterator

from markdown_it.token import Token
from rich.cells import cell_len

MAX_COLUMN_WIDTH = 40  # a longer cell sticks out, rather than widening every row


def format_table(tokens: Iterator[Token], cell_text: Callable[[Token], str]) -> str:
    """Consume the rest of a table from `tokens`, and return it as aligned text."""
    rows: list[list[str]] = []
    right_aligned: list[bool] = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "th_open":
            right_aligned.append(token.attrs.get("style") == "text-align:right")
        elif token.type == "inline":
            rows[-1].append(cell_text(token))
    widths = [min(max(map(cell_len, column)), MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(_pad, row, widths, right_aligned)).rstrip() for row in rows]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join(lines)


def _pad(cell: str, width: int, right_aligned: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if right_aligned else cell + padding
