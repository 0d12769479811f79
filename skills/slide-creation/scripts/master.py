"""Creates an empty 16:9 deck with our theme and layouts, so that slides added by hand match the rest."""

import re
from typing import Any

import pptx
from deliverables import look
from pptx.dml.color import RGBColor
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

Box = tuple[float, float, float, float]  # left, top, width and height, in points

TITLE: Box = (56, 18, 848, 74)
BODY: Box = (56, 126, 848, 366)
COVER_TITLE: Box = (80, 110, 800, 180)
COVER_SUBTITLE: Box = (80, 322, 800, 100)
NUMBER: Box = (824, 502, 80, 22)
TITLE_SIZE, COVER_SIZE = 28, 42
COVER, CONTENT, TITLE_ONLY = range(3)

_COLOURS = {"dk2": look.DEEP, "lt2": look.TINT, "accent1": look.ACCENT, "accent2": look.WARM}
_COLOURS |= {"hlink": look.ACCENT, "folHlink": look.MUTED}
_RULE = f"""<p:cxnSp {nsdecls("p", "a")}>
<p:nvCxnSpPr><p:cNvPr id="99" name="Rule"/><p:cNvCxnSpPr/><p:nvPr userDrawn="1"/></p:nvCxnSpPr>
<p:spPr><a:xfrm><a:off x="{Pt(56)}" y="{Pt(100)}"/><a:ext cx="{Pt(848)}" cy="0"/></a:xfrm>
<a:prstGeom prst="line"><a:avLst/></a:prstGeom>
<a:ln w="{Pt(1.5)}"><a:solidFill><a:schemeClr val="accent1"/></a:solidFill></a:ln></p:spPr></p:cxnSp>"""


def new_deck() -> Any:
    deck: Any = pptx.Presentation()
    deck.slide_width, deck.slide_height = Pt(960), Pt(540)
    _set_theme(deck.slide_master.part.part_related_by(RELATIONSHIP_TYPE.THEME))
    for layout in list(deck.slide_layouts):
        if layout.name not in ("Title Slide", "Title and Content", "Title Only"):
            deck.slide_layouts.remove(layout)
    title, body, date, footer, number = deck.slide_master.placeholders
    _style(title, TITLE, TITLE_SIZE, look.DEEP, bold=True, anchor="b")
    _style(number, NUMBER, 11, look.MUTED, align="r")
    _style(date, (56, 502, 160, 22), 11, look.MUTED)
    _style(footer, (230, 502, 500, 22), 11, look.MUTED, align="ctr")
    place(body, BODY)
    for index in (CONTENT, TITLE_ONLY):
        deck.slide_layouts[index].shapes.element.insert_element_before(parse_xml(_RULE), "p:extLst")
    cover = deck.slide_layouts[COVER]
    paint(cover.background, look.DEEP)
    _style(cover.placeholders[0], COVER_TITLE, COVER_SIZE, look.WHITE, bold=True, anchor="b")
    _style(cover.placeholders[1], COVER_SUBTITLE, 20, "CFE5E7")
    return deck


def place(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = map(Pt, box)


def paint(shape: Any, colour: str) -> None:
    shape.fill.solid()
    shape.fill.fore_color.rgb = rgb(colour)


def rgb(colour: str) -> RGBColor:
    return RGBColor(*bytes.fromhex(colour))


def _set_theme(part: Any) -> None:
    xml = part.blob.decode().replace('typeface="Calibri"', f'typeface="{look.OFFICE_LATIN}"')
    xml = re.sub('(<a:ea|script="Hans") typeface="[^"]*"', rf'\1 typeface="{look.OFFICE_CHINESE}"', xml)
    for name, colour in _COLOURS.items():
        xml = re.sub(rf'(<a:{name}>\s*<a:srgbClr val=")\w+', rf"\g<1>{colour}", xml)
    part._blob = xml.encode()  # python-pptx has no interface to themes


def _style(
    shape: Any, box: Box, size: int, colour: str, *, bold: bool = False, anchor: str = "t", align: str = "l"
) -> None:
    place(shape, box)
    body = shape.text_frame._txBody
    body.bodyPr.attrib.update({"anchor": anchor, "lIns": "0", "rIns": "0"})
    styles = (
        f'<a:lstStyle {nsdecls("a")}><a:lvl1pPr marL="0" indent="0" algn="{align}"><a:buNone/>'
        f'<a:defRPr sz="{size * 100}" b="{bold:d}"><a:solidFill><a:srgbClr val="{colour}"/></a:solidFill>'
        "</a:defRPr></a:lvl1pPr></a:lstStyle>"
    )
    body.replace(body.bodyPr.getnext(), parse_xml(styles))
