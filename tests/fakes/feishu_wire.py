"""Feishu's protobuf frames and its reading of markup, written without the SDK or the adapter."""

import html
import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_AT = re.compile(r"<at\s[^>]*>", re.I)
_EMOJI = re.compile(r"^(`{3,}).*?^\1$|:[A-Z]+:", re.M | re.S)
_WHO = re.compile(r'<at\s+(?:user_)?id="?([^">\s]*)', re.I)


def encode(method, headers, payload=b""):
    pairs = (_field(5, _field(1, key.encode()) + _field(2, value.encode())) for key, value in headers.items())
    return bytes([1 << 3, 0, 2 << 3, 0, 3 << 3, 7, 4 << 3, method]) + b"".join(pairs) + _field(8, payload)


def decode(data):
    """A frame's service, headers and payload."""
    fields = list(_fields(data))
    pairs = [dict(_fields(value)) for number, value in fields if number == 5]
    return dict(fields)[3], {pair[1].decode(): pair[2].decode() for pair in pairs}, dict(fields).get(8, b"")


def _field(number, data):
    size, head = len(data), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + data


def _fields(data):
    stream = iter(data)
    for tag in stream:
        value = shift = 0
        for byte in stream:
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                break
        yield tag >> 3, bytes(next(stream) for _ in range(value)) if tag & 7 == 2 else value


@dataclass
class Reading:
    text: str = ""
    code: list = field(default_factory=list)
    styled: list = field(default_factory=list)  # the text in bold, italics or struck through
    links: list = field(default_factory=list)
    buttons: dict = field(default_factory=dict)  # the value of each label
    tables: int = 0
    pings: bool = False
    mentions: list = field(default_factory=list)  # open ids, or "all"
    foreign_picture: bool = False


def read_text(text):
    shown = re.sub(r"</?(?:at|[bius])\b[^>]*>", "", text)
    return Reading(
        re.sub(r"\[(.*?)\]\(http.*?\)", r"\1", shown),
        pings=bool(_AT.search(text)),
        mentions=_WHO.findall(text),
    )


def read_card(card):
    reading = Reading()
    for element in card["body"]["elements"]:
        if element["tag"] == "button":
            reading.buttons[element["text"]["content"]] = element["behaviors"][0]["value"]
        elif element["tag"] == "div":
            reading.text += element["text"]["content"]
        else:
            reading.pings |= bool(_AT.search(element["content"]))  # at worst, even within code
            reading.mentions += _WHO.findall(element["content"])
            _read_markdown(element["content"], reading)
    reading.text = reading.text.strip()
    return reading


def _read_markdown(source, reading):
    """CommonMark with tables, in which tags vanish and :NAME: outside a fence is an emoji."""
    for block in _MARKDOWN.parse(_EMOJI.sub(lambda found: found[0] if found[1] else "☺", source)):
        reading.tables += block.type == "table_open"
        if block.type in ("fence", "code_block"):
            reading.code.append(block.content)
            reading.text += block.content
        elif block.type == "html_block":
            reading.text += html.unescape(re.sub(r"<[^>]*>", "", block.content))
        elif block.type == "inline":
            depth = 0
            for span in block.children:
                depth += span.nesting if span.tag in ("strong", "em", "s") else 0
                reading.foreign_picture |= span.type == "image"
                reading.links += [span.attrs["href"]] if span.type == "link_open" else []
                if span.type in ("text", "code_inline"):
                    reading.text += span.content
                    reading.styled += [span.content] if depth and span.content else []
                reading.text += "\n" * span.type.endswith("break")
            reading.text += "\n"
