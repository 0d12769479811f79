"""Reads Markdown into an outline. HTML in it stays text, and nothing is fetched."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode as Node
from PIL import Image, ImageOps

from deliverables import blocks
from deliverables.blocks import Block, Span, Text, plain
from deliverables.command import InputError
from deliverables.look import CONTROLS, HAN, width

MAX_FILE_MB = 2
MAX_COLUMNS = 12
MAX_LIST_DEPTH = 5
MAX_IMAGE_SIDE_PIXELS = 2400

NOTES = re.compile(r"(notes|备注)\s*[:：]\s*", re.IGNORECASE)

_PLAIN = Span("")


def read_outline(file: Path) -> blocks.Outline:
    if file.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(
            f"{file.name} is over {MAX_FILE_MB} MB. Split it, and put bulk data in a spreadsheet."
        )
    try:
        source = CONTROLS.sub("", file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8. Convert it with iconv.") from None
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 50}).enable("table")
    parser.block.ruler.before("paragraph", "notes", _notes_begin, {"alt": ["paragraph", "blockquote"]})
    nodes = Node(parser.parse(source)).children
    if not nodes or nodes[0].tag != "h1":
        raise InputError(f"{file.name} must begin with its title, as `# Title`.")
    title = plain(_text(nodes[0]))
    body = [block for node in nodes[1:] for block in _blocks(node, file.parent, 0)]
    subtitle: Text = []
    if body and isinstance(body[0], blocks.Paragraph) and width(plain(body[0].text)) <= 160:
        subtitle, body = body[0].text, body[1:]
    chinese = len(HAN.findall(source)) > len(source) / 20
    return blocks.Outline(title, subtitle, body, "zh-CN" if chinese else "en-US")


def _notes_begin(state: StateBlock, line: int, end: int, probing: bool) -> bool:
    """End a bullet or a table at `Notes:`, which would otherwise continue it and show on the slide."""
    return probing and bool(NOTES.match(state.src, state.bMarks[line] + state.tShift[line]))


def _blocks(node: Node, folder: Path, depth: int) -> Iterator[Block]:
    match node.type:
        case "heading":
            yield blocks.Heading(min(3, max(1, int(node.tag[1]) - 1)), _text(node))
        case "paragraph":
            if plain(text := _text(node)).strip():
                yield blocks.Paragraph(text)
        case "fence" | "code_block":
            if node.info.strip() == "mermaid":
                raise _at(node, "Mermaid is not drawn. Draw a PNG with matplotlib, or use a list")
            yield blocks.Code(node.content.rstrip().expandtabs(4))
        case "table":
            yield _table(node)
        case "blockquote":
            for block in (block for child in node.children for block in _blocks(child, folder, depth)):
                yield blocks.Quote(block.text) if isinstance(block, blocks.Paragraph) else block
        case "bullet_list" | "ordered_list":
            yield from _items(node, folder, depth)
    if node.type in ("heading", "paragraph", "table"):
        yield from (_picture(image, node, folder) for image in node.walk() if image.type == "image")


def _items(node: Node, folder: Path, depth: int) -> Iterator[Block]:
    if depth == MAX_LIST_DEPTH:
        raise _at(node, f"lists go {MAX_LIST_DEPTH} levels deep at most. Use headings for the upper ones")
    first, ordered = int(node.attrs.get("start", 1)), node.type == "ordered_list"
    for number, item in enumerate(node.children, first):
        inside = [block for child in item.children for block in _blocks(child, folder, depth + 1)]
        if inside and isinstance(inside[0], blocks.Paragraph):
            inside[0] = blocks.Item(depth, number if ordered else None, inside[0].text, first)
        yield from inside


def _table(node: Node) -> Block:
    rows = [[_text(cell) for cell in row.children] for part in node.children for row in part.children]
    if len(rows[0]) > MAX_COLUMNS:
        raise _at(node, f"a table fits {MAX_COLUMNS} columns at most. Split it, or send a spreadsheet")
    values = [plain(cell) for cell in rows[-1]]
    if (
        len(rows) == 2
        and 2 <= len(values) <= 4
        and all(width(v) <= 11 and re.search(r"\d", v) for v in values)
    ):
        return blocks.Figures(list(zip(map(plain, rows[0]), values, strict=True)))
    return blocks.Table(rows)


def _picture(node: Node, place: Node, folder: Path) -> blocks.Picture:
    source = unquote(str(node.attrs["src"]))
    if re.match(r"[a-z]+:|//", source, re.IGNORECASE):
        raise _at(place, f"the picture {source[:80]} is not a file. Save it in the workspace, and name that")
    try:
        with Image.open(folder / source) as original:
            kind = "jpeg" if original.format in ("JPEG", "MPO") else "png"
            image = ImageOps.exif_transpose(original).convert("RGB" if kind == "jpeg" else "RGBA")
    except (OSError, Image.DecompressionBombError):
        raise _at(place, f"{folder / source} is missing, or not a PNG or JPEG. Fix the path") from None
    image.thumbnail((MAX_IMAGE_SIDE_PIXELS, MAX_IMAGE_SIDE_PIXELS))
    image.save(data := io.BytesIO(), kind, quality=90)
    return blocks.Picture(data.getvalue(), kind, image.width / image.height, plain(_text(node)))


def _text(node: Node, style: Span = _PLAIN) -> Text:
    spans: Text = []
    for child in node.children:
        match child.type:
            case "text":
                spans += _words(child.content.replace("<br>", "\n"), style)
            case "code_inline":
                spans.append(replace(style, text=child.content, code=True))
            case "softbreak" if not (spans and HAN.match(spans[-1].text[-1])):
                spans.append(replace(style, text=" "))
            case "hardbreak":
                spans.append(replace(style, text="\n"))
            case "link" if re.match("https?://|mailto:", link := str(child.attrs["href"]), re.IGNORECASE):
                spans += _text(child, replace(style, link=link))
            case "strong":
                spans += _text(child, replace(style, bold=True))
            case "em":
                spans += _text(child, replace(style, italic=True))
            case "inline" | "link":
                spans += _text(child, style)
    return spans


def _words(text: str, style: Span) -> Text:
    """Apply the bold marks that CommonMark ignores between Chinese punctuation and a character."""
    parts = re.split(r"\*\*([^*]+)\*\*", text) if HAN.search(text) else [text]
    return [replace(style, text=part, bold=style.bold or n % 2 == 1) for n, part in enumerate(parts) if part]


def _at(node: Node, problem: str) -> InputError:
    return InputError(f"line {node.map[0] + 1 if node.map else '?'}: {problem}.")
