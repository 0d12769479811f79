"""Converts text to ReportLab's markup, with each character in the first embedded font that has it."""

import importlib.util
import itertools
from html import escape
from pathlib import Path

from deliverables.blocks import Span, Text, plain
from deliverables.command import InputError
from deliverables.look import ACCENT, FONTS, HAN
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

BODY = "NotoSans-Regular"
_WIDE_IN_CHINESE = "“”‘’…—"
_JOINERS = dict.fromkeys(map(ord, "\ufe0f\u200b\u200d"))


class Typesetter:
    def __init__(self) -> None:
        self._fonts: dict[str, TTFont] = {}
        self._font(BODY)

    def markup(self, text: Text, *, bold: bool = False) -> str:
        chinese = bool(HAN.search(plain(text)))
        return "".join(self._span(span, bold or span.bold, chinese) for span in text)

    def _span(self, span: Span, bold: bool, chinese: bool) -> str:
        weight = "Bold" if bold else "Regular"
        latin = (
            "DejaVuSansMono" if span.code else f"NotoSans-{'Italic' if span.italic and not bold else weight}"
        )
        han = f"NotoSansSC-{weight}"

        def choose(character: str) -> str:
            if chinese and character in _WIDE_IN_CHINESE:
                return han
            for name in (latin, han, "DejaVuSans"):
                if character.isspace() or ord(character) in self._font(name).face.charToGlyph:
                    return name
            raise InputError(
                f"the PDF's fonts lack {character} (U+{ord(character):04X}), in “{span.text[:40]}”. "
                "Use words for emoji. For a script other than Latin, Greek, Cyrillic or Chinese, make a DOCX."
            )

        runs = itertools.groupby(span.text.translate(_JOINERS), choose)
        markup = "".join(f'<font name="{name}">{escape("".join(run), False)}</font>' for name, run in runs)
        markup = markup.replace("\n", "<br/>")
        return f'<a href="{escape(span.link)}" color="#{ACCENT}">{markup}</a>' if span.link else markup

    def _font(self, name: str) -> TTFont:
        if name not in self._fonts:
            folder = _matplotlib_fonts() if name.startswith("DejaVu") else FONTS
            self._fonts[name] = TTFont(name, folder / f"{name}.ttf")
            pdfmetrics.registerFont(self._fonts[name])
        return self._fonts[name]


def _matplotlib_fonts() -> Path:
    spec = importlib.util.find_spec("matplotlib")  # importing it would take longer than the report
    assert spec and spec.origin, "matplotlib is part of the toolbox"
    return Path(spec.origin).parent / "mpl-data/fonts/ttf"
