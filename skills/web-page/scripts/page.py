"""Turn a Markdown outline into one HTML file that loads nothing from elsewhere."""

import argparse
import base64
import itertools
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from deliverables import blocks
from deliverables.blocks import Text, plain
from deliverables.command import prepare, run
from deliverables.outline import read_outline

PAGE = """<!doctype html>
<html lang="{language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><h1>{title}</h1><p>{subtitle}</p><nav>{links}</nav></header>
<main>
{body}
</main>
</body>
</html>
"""


def render(outline: blocks.Outline) -> str:
    headings = [block for block in outline.blocks if isinstance(block, blocks.Heading)]
    links = [
        f'<a href="#part-{number}">{escape(plain(heading.text))}</a>'
        for number, heading in enumerate(headings, 1)
        if heading.level == 1
    ]
    return PAGE.format(
        language=outline.language,
        title=escape(outline.title),
        subtitle=_text(outline.subtitle),
        style=Path(__file__).with_name("page.css").read_text(),
        links="".join(links) if len(links) > 2 else "",
        body="\n".join(_body(outline.blocks)),
    )


def _body(body: list[blocks.Block]) -> Iterator[str]:
    numbers = itertools.count(1)
    for kind, group in itertools.groupby(body, type):
        if kind is blocks.Item:
            yield "".join(_list(item for item in group if isinstance(item, blocks.Item)))
        else:
            yield from (_block(block, numbers) for block in group)


def _block(block: blocks.Block, numbers: Iterator[int]) -> str:
    match block:
        case blocks.Heading(level, text):
            return f'<h{level + 1} id="part-{next(numbers)}">{_text(text)}</h{level + 1}>'
        case blocks.Quote(text):
            return f"<blockquote>{_text(text)}</blockquote>"
        case blocks.Code(code):
            return f"<pre><code>{escape(code)}</code></pre>"
        case blocks.Figures(pairs):
            cards = (f"<div><dt>{escape(label)}</dt><dd>{escape(value)}</dd></div>" for label, value in pairs)
            return f"<dl>{''.join(cards)}</dl>"
        case blocks.Picture():
            source = f"data:image/{block.format};base64,{base64.b64encode(block.data).decode()}"
            caption = escape(block.caption)
            return f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
        case blocks.Table(rows):
            head = _row("th", rows[0], block.numeric)
            body = "".join(_row("td", row, block.numeric) for row in rows[1:])
            return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    return f"<p>{_text(block.text)}</p>"


def _row(tag: str, cells: list[Text], numeric: list[bool]) -> str:
    starts = [f'<{tag} class="number">' if right else f"<{tag}>" for right in numeric]
    row = "".join(f"{start}{_text(cell)}</{tag}>" for start, cell in zip(starts, cells, strict=True))
    return f"<tr>{row}</tr>"


def _list(items: Iterable[blocks.Item]) -> Iterator[str]:
    """An item ends where the next begins, so no </li> is written."""
    opened: list[str] = []
    for item in items:
        tag = "ul" if item.number is None else "ol"
        while len(opened) > item.depth and opened[item.depth :] != [tag]:
            yield f"</{opened.pop()}>"
        while len(opened) <= item.depth:
            opened.append(tag)
            yield f"<{tag}>"
        yield ("<li>" if item.number is None else f'<li value="{item.number}">') + _text(item.text)
    yield from (f"</{tag}>" for tag in reversed(opened))


def _text(text: Text) -> str:
    parts = []
    for span in text:
        part = escape(span.text).replace("\n", "<br>")
        for tag, wanted in (("code", span.code), ("em", span.italic), ("strong", span.bold)):
            part = f"<{tag}>{part}</{tag}>" if wanted else part
        parts.append(f'<a href="{escape(span.link)}" rel="noreferrer">{part}</a>' if span.link else part)
    return "".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outline", type=Path)
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    prepare(arguments.target, ".html")
    arguments.target.write_text(render(read_outline(arguments.outline)), encoding="utf-8")
    print(f"Wrote {arguments.target}")


if __name__ == "__main__":
    run(main)
