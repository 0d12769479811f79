"""Lays an outline out as a Word document, with real styles and lists so that it can be edited."""

import io
from pathlib import Path
from typing import Any

import docx
from deliverables import blocks, look
from deliverables.blocks import Span, Text
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph

PAGE = 595, 842  # A4, in points
MARGIN = 62
WIDTH = PAGE[0] - 2 * MARGIN
MAX_IMAGE_HEIGHT_POINTS = 380
MAX_UNSPLIT_TABLE_ROWS = 12  # rows that are kept on one page
STYLES = {  # size, colour, bold, space before and after
    "Normal": (10.5, look.INK, False, 0, 7),
    "Title": (24, look.DEEP, True, 0, 6),
    "Subtitle": (11.5, look.MUTED, False, 0, 14),
    "Heading 1": (15, look.ACCENT, True, 16, 5),
    "Heading 2": (12, look.INK, True, 12, 4),
    "Heading 3": (10.5, look.MUTED, True, 10, 3),
    "Quote": (10.5, look.INK, False, 8, 10),
    "Caption": (8.5, look.MUTED, False, 0, 10),
    "Footer": (8, look.MUTED, False, 0, 0),
    "Code": (9, look.INK, False, 4, 10),
    "Cell": (9.5, look.INK, False, 4, 3),
    "Cell Heading": (9.5, look.WHITE, True, 4, 3),
    "Key Figure": (18, look.ACCENT, True, 8, 0),
}


def write_docx(outline: blocks.Outline, target: Path) -> None:
    document = docx.Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = outline.title[:255], "", ""
    _set_styles(document, outline.language)
    _set_page(document, outline.title)
    document.add_paragraph(outline.title, "Title")
    if outline.subtitle:
        _fill(document.add_paragraph(style="Subtitle"), outline.subtitle)
    lists: dict[int, tuple[int, int]] = {}  # by depth: the open list's id, and its next number
    for block in outline.blocks:
        if isinstance(block, blocks.Item):
            _add_item(document, block, lists)
        else:
            _add(document, block)
    document.save(str(target))


def _set_styles(document: Document, language: str) -> None:
    for name, (size, colour, bold, before, after) in STYLES.items():
        if name not in document.styles:
            document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style = document.styles[name]
        style.element.get_or_add_rPr().clear()  # the template's theme fonts would outrank ours
        style.font.name = look.OFFICE_CODE if name == "Code" else look.OFFICE_LATIN
        style.font.size, style.font.bold, style.font.color.rgb = Pt(size), bold, RGBColor.from_string(colour)
        style.element.rPr.rFonts.set(qn("w:eastAsia"), look.OFFICE_CHINESE)
        style.element.rPr.append(_element("lang", val=language, eastAsia="zh-CN"))
        paragraphs = style.element.get_or_add_pPr()
        for border in paragraphs.findall(qn("w:pBdr")):
            paragraphs.remove(border)
        if name in ("Quote", "Code"):
            paragraphs.extend([_padding(look.WARM if name == "Quote" else look.TINT), _shade(look.TINT)])
            style.paragraph_format.left_indent = style.paragraph_format.right_indent = Pt(6)
        if name.startswith("Cell"):
            style.paragraph_format.left_indent = style.paragraph_format.right_indent = Pt(3)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1.15


def _set_page(document: Document, title: str) -> None:
    section = document.sections[0]
    section.page_width, section.page_height = map(Pt, PAGE)
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Pt(MARGIN)
    footer = section.footer.paragraphs[0]
    footer.text, footer.alignment = f"{title}  |  ", WD_ALIGN_PARAGRAPH.RIGHT
    number = _element("fldSimple", instr="PAGE")
    number.append(footer.add_run("1").element)
    footer._p.append(number)


def _add(document: Document, block: blocks.Block) -> None:
    match block:
        case blocks.Heading(level, text):
            _fill(document.add_heading(level=level), text)
        case blocks.Paragraph(text):
            _fill(document.add_paragraph(), text)
        case blocks.Quote(text):
            _fill(document.add_paragraph(style="Quote"), text)
        case blocks.Code(code):
            document.add_paragraph(code, "Code")
        case blocks.Picture():
            frame, caption = document.add_paragraph(), document.add_paragraph(block.caption, "Caption")
            frame.add_run().add_picture(
                io.BytesIO(block.data), Pt(min(WIDTH, MAX_IMAGE_HEIGHT_POINTS * block.aspect))
            )
            frame.alignment = caption.alignment = WD_ALIGN_PARAGRAPH.CENTER
            frame.paragraph_format.keep_with_next = True
        case blocks.Figures(pairs):
            [row] = _add_grid(document, 1, [1 / len(pairs)] * len(pairs))
            for cell, (label, value) in zip(row.cells, pairs, strict=True):
                cell._tc.get_or_add_tcPr().append(_shade(look.TINT))
                cell.paragraphs[0].style = "Key Figure"
                _fill(cell.paragraphs[0], [Span(value)])
                cell.add_paragraph(label, "Caption")
        case blocks.Table():
            _add_table(document, block)


def _add_item(document: Document, item: blocks.Item, lists: dict[int, tuple[int, int]]) -> None:
    kind = "List Bullet" if item.number is None else "List Number"
    style = document.styles[kind + ("", " 2", " 3")[min(item.depth, 2)]]
    paragraph = document.add_paragraph(style=style)
    _fill(paragraph, item.text)
    if item.number is None:
        return
    identity, expected = lists.get(item.depth, (0, None))
    if item.number != expected:  # Word would count on from the list before
        numbering = document.part.numbering_part.element
        shared = numbering.num_having_numId(style.element.pPr.numPr.numId.val)
        fresh = numbering.add_num(shared.abstractNumId.val)
        fresh.add_lvlOverride(0).add_startOverride(item.number)
        identity = fresh.numId
    lists[item.depth] = identity, item.number + 1
    properties: Any = paragraph._p.get_or_add_pPr()
    properties.get_or_add_numPr().get_or_add_numId().val = identity


def _add_table(document: Document, table: blocks.Table) -> None:
    rows = _add_grid(document, len(table.rows), table.shares)
    rows[0]._tr.get_or_add_trPr().append(_element("tblHeader"))
    body, heading = (document.styles[name].style_id for name in ("Cell", "Cell Heading"))
    for index, (row, texts) in enumerate(zip(rows, table.rows, strict=True)):
        for cell, text, numeric in zip(row.cells, texts, table.numeric, strict=True):
            fill = look.DEEP if index == 0 else look.WHITE if index % 2 else look.TINT
            cell._tc.get_or_add_tcPr().append(_shade(fill))
            paragraph = cell.paragraphs[0]
            paragraph._p.style = body if index else heading
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if numeric else None
            if index < len(rows) - 1 < MAX_UNSPLIT_TABLE_ROWS:
                paragraph.paragraph_format.keep_with_next = True
            _fill(paragraph, text)


def _add_grid(document: Document, rows: int, shares: list[float]) -> list[Any]:
    table = document.add_table(0, len(shares))
    table.autofit = False
    for column, share in zip(table.columns, shares, strict=True):
        column.width = Pt(WIDTH * share)
    gap = document.add_paragraph().paragraph_format  # Word joins tables that touch
    gap.space_after, gap.line_spacing = Pt(0), Pt(8)
    return [table.add_row() for _ in range(rows)]


def _fill(paragraph: Paragraph, text: Text) -> None:
    for span in text:
        run = paragraph.add_run(span.text)
        run.bold, run.italic = span.bold or None, span.italic or None
        if span.code:
            run.font.name = look.OFFICE_CODE
        if span.link:
            run.font.color.rgb, run.underline = RGBColor.from_string(look.ACCENT), True
            link = _element("hyperlink")
            link.set(qn("r:id"), paragraph.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True))
            link.append(run.element)
            paragraph._p.append(link)


def _padding(left: str) -> Any:
    """Build a border, because Word pads a paragraph only inside one."""
    borders = _element("pBdr")
    for side in ("top", "left", "bottom", "right"):
        colour = left if side == "left" else look.TINT
        borders.append(_element(side, val="single", sz="18", space="6", color=colour))
    return borders


def _shade(colour: str) -> Any:
    return _element("shd", val="clear", fill=colour)


def _element(name: str, **attributes: str) -> Any:
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})
