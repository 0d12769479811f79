"""Parses Markdown into a tree of plain elements, so that the console needs no Markdown parser."""

import asyncio
from collections.abc import Sequence
from typing import Any

from markdown_it.token import Token
from typing_extensions import TypedDict

from bot.common.api_errors import ApiError
from channels import markdown

MAX_REQUEST_CHARS = 200_000  # of one request
MAX_DEPTH = 60  # emphasis can nest without limit; deeper elements keep only their text

Node = str | dict[str, Any]  # text, or {tag, children, href?, start?, align?}


class Trees(TypedDict):
    trees: list[list[Node]]


async def trees(texts: Sequence[str]) -> Trees:
    if sum(map(len, texts)) > MAX_REQUEST_CHARS:
        raise ApiError(
            "too_large", f"The texts may have {MAX_REQUEST_CHARS:,} characters. Send fewer at once."
        )
    return {"trees": await asyncio.to_thread(lambda: [_tree(text) for text in texts])}


def _tree(text: str) -> list[Node]:
    unclosed: list[list[Node]] = [[]]
    for token in (part for block in markdown.parse(text) for part in block.children or [block]):
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.nesting < 0:
            unclosed.pop()
        elif token.nesting == 0:
            unclosed[-1] += _leaves(token)
        elif len(unclosed) > MAX_DEPTH:
            unclosed.append(unclosed[-1])
        else:
            node = {"tag": token.tag, "children": [], **_attributes(token)}
            unclosed[-1].append(node)
            unclosed.append(node["children"])
    return unclosed[0]


def _attributes(token: Token) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        name: token.attrs[name] for name in ("href", "start") if name in token.attrs
    }
    if style := token.attrs.get("style"):
        attributes["align"] = str(style).removeprefix("text-align:")
    return attributes


def _leaves(token: Token) -> list[Node]:
    match token.type:
        case "fence" | "code_block":
            info = "" if markdown.is_language(token.info) else f"{token.info}\n"
            return [{"tag": "pre", "children": [info + token.content.removesuffix("\n")]}]
        case "code_inline":
            return [{"tag": "code", "children": [token.content]}]
        case "softbreak" | "hardbreak" | "hr":
            return [{"tag": token.tag, "children": []}]
        case "image":  # shown as a link, because loading it would leak the URL's contents to its host
            source = token.attrs["src"]
            return [{"tag": "a", "href": source, "children": [token.content or source]}]
    return [token.content] if token.content else []
