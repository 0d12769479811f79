"""How a WeCom client is taken to read a message: plain CommonMark with tables, tags and a reasoning panel."""

import functools
import re
from typing import NamedTuple

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Reading(NamedTuple):
    text: str
    code: str
    pings: bool


@functools.lru_cache(maxsize=256)  # tests look many times a second
def read(markdown):
    """Tags vanish, and a single line break is a space."""
    lines, code, prose = [], [], []
    for token in _PARSER.parse(re.sub(r"<think>.*?(</think>|$)", "", markdown, flags=re.DOTALL)):
        if token.type in ("fence", "code_block"):
            code.append(token.content.removesuffix("\n"))
            lines.append(code[-1])
        elif token.type == "inline":
            shown = [child for child in token.children if child.type not in ("html_inline", "image")]
            lines.append("".join({"softbreak": " ", "hardbreak": "\n"}.get(c.type, c.content) for c in shown))
            prose += [child.content for child in shown if child.type == "text"]
    pings = re.search(r"<@\w+>|(?<![A-Za-z0-9])@(all\b|所有人)", " ".join(prose))
    return Reading("\n".join(lines), "\n".join(code), bool(pings))
