"""Lays an outline out as an A4 PDF."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deliverables import blocks, look
from deliverables.blocks import Span, Text, plain
from deliverables.command import InputError
from pdf_text import BODY, Typesetter
from reportlab.lib.colors import HexColor
from reportlab.lib.enums import TA_CENTER, TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, HRFlowable, Image, KeepTogether, Paragraph, SimpleDocTemplate, Table
from reportlab.platypus.doctemplate import LayoutError

MARGIN = 62
WIDTH = A4[0] - 2 * MARGIN
MAX_IMAGE_HEIGHT_POINTS = 380
ALL = (0, 0), (-1, -1)
HEADER = (0, 0), (-1, 0)


def write_pdf(outline: blocks.Outline, target: Path) -> None:
    layout, data = _Layout(outline), io.BytesIO()
    # A frame keeps 6 points of padding inside its margins.
    margins = {f"{side}Margin": MARGIN - 6 for side in ("left", "right", "top", "bottom")}
    document = SimpleDocTemplate(
        data, pagesize=A4, title=outline.title, author="", lang=outline.language, **margins
    )
    try:
        document.build(list(layout.story()), onFirstPage=layout.decorate, onLaterPages=layout.decorate)
    except LayoutError:
        raise InputError(
            "a table row or a quotation is taller than a page. Move long text into paragraphs."
        ) from None
    target.write_bytes(data.getvalue())


def _colour(code: str) -> Any:
    return HexColor(f"#{code}")


class _Layout:
    def __init__(self, outline: blocks.Outline) -> None:
        self._outline = outline
        self._typesetter = Typesetter()

    def story(self) -> Iterator[Flowable]:
        yield self._text([Span(self._outline.title)], 24, look.DEEP, bold=True, leading=31, spaceAfter=4)
        if self._outline.subtitle:
            yield self._text(self._outline.subtitle, 11.5, look.MUTED)
        yield HRFlowable("100%", 1.2, color=_colour(look.ACCENT), spaceBefore=10, spaceAfter=12)
        yield from map(self._block, self._outline.blocks)

    def decorate(self, canvas: Any, document: Any) -> None:
        footer = self._text([Span(self._outline.title)], 8, look.MUTED)
        footer.drawOn(canvas, MARGIN, 44 - footer.wrap(WIDTH - 40, MARGIN)[1])
        canvas.setFillColor(_colour(look.MUTED))
        canvas.setFont(BODY, 8)
        canvas.drawRightString(MARGIN + WIDTH, 36, str(document.page))

    def _block(self, block: blocks.Block) -> Flowable:
        match block:
            case blocks.Heading(level, text):
                size, colour = {1: (15, look.ACCENT), 2: (12, look.INK), 3: (10.5, look.MUTED)}[level]
                return self._text(
                    text, size, colour, bold=True, spaceBefore=size, spaceAfter=4, keepWithNext=1
                )
            case blocks.Paragraph(text):
                return self._text(text, spaceBefore=5, spaceAfter=7)
            case blocks.Item(depth, number, text):
                mark = "•–"[depth % 2] if number is None else f"{number}."
                indents = {"bulletIndent": 2 + 18 * depth, "leftIndent": 20 + 18 * depth}
                return self._text(text, bulletText=mark, spaceAfter=3, **indents)
            case blocks.Quote(text):
                return _panel([[self._text(text)]], ("LINEBEFORE", *ALL, 3, _colour(look.WARM)))
            case blocks.Code(text):
                lines = [line.replace("  ", "\xa0\xa0") or "\xa0" for line in text.split("\n")]
                rows = [[self._text([Span(line, code=True)], 8.5)] for line in lines]
                return _panel(rows, ("TOPPADDING", (0, 1), (0, -1), 0), ("BOTTOMPADDING", (0, 0), (0, -2), 0))
            case blocks.Figures(pairs):
                cells = [
                    [
                        self._text([Span(value)], 18, look.ACCENT, bold=True),
                        self._text([Span(label)], 9, look.MUTED),
                    ]
                    for label, value in pairs
                ]
                return _panel([cells], ("INNERGRID", *ALL, 6, _colour(look.WHITE)))
            case blocks.Picture():
                width = min(WIDTH, MAX_IMAGE_HEIGHT_POINTS * block.aspect)
                caption = self._text(
                    [Span(block.caption)], 8.5, look.MUTED, alignment=TA_CENTER, spaceAfter=8
                )
                return KeepTogether([Image(io.BytesIO(block.data), width, width / block.aspect), caption])
            case blocks.Table():
                return self._table(block)

    def _table(self, table: blocks.Table) -> Flowable:
        crowded = len(table.shares) > 6
        size = 7.5 if crowded else 9.5
        sides = [TA_RIGHT if numeric else TA_LEFT for numeric in table.numeric]
        cells = [
            [
                self._text(cell, size, look.INK if n else look.WHITE, bold=not n, alignment=side)
                for cell, side in zip(row, sides, strict=True)
            ]
            for n, row in enumerate(table.rows)
        ]
        style = [
            ("BACKGROUND", *HEADER, _colour(look.DEEP)),
            ("LINEBELOW", *ALL, 0.5, _colour(look.RULE)),
            ("VALIGN", *ALL, "TOP"),
            ("TOPPADDING", *ALL, 5),
            *((f"{side}PADDING", *ALL, 4 if crowded else 10) for side in ("LEFT", "RIGHT")),
        ]
        widths = [WIDTH * share for share in table.shares]
        return Table(cells, widths, style=style, repeatRows=1, spaceBefore=6, spaceAfter=12)

    def _text(
        self, text: Text, size: float = 10.5, colour: str = look.INK, *, bold: bool = False, **more: Any
    ) -> Flowable:
        chinese = look.HAN.search(plain(text))
        style = ParagraphStyle(
            "text",
            fontName=BODY,
            fontSize=size,
            textColor=_colour(colour),
            bulletFontName=BODY,
            bulletColor=_colour(look.ACCENT),
            wordWrap="CJK" if chinese else None,
            **{"leading": size * (1.65 if chinese else 1.5), **more},
        )
        return Paragraph(self._typesetter.markup(text, bold=bold), style)


def _panel(rows: list[list[Any]], *more: tuple[Any, ...]) -> Flowable:
    padding = [(f"{side}PADDING", *ALL, 10) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")]
    style = [("BACKGROUND", *ALL, _colour(look.TINT)), ("VALIGN", *ALL, "TOP"), *padding, *more]
    return Table(rows, WIDTH / len(rows[0]), style=style, spaceBefore=6, spaceAfter=12)
