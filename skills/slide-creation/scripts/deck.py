"""Turn a Markdown outline into a PowerPoint deck, a slide for each `##` heading."""

import argparse
import copy
from pathlib import Path
from typing import Any

import master
import shapes
from deliverables import blocks, look
from deliverables.blocks import Block, Span, Text, plain
from deliverables.command import InputError, prepare, run
from deliverables.outline import NOTES, read_outline

MAX_SLIDES = 200
GAP = 22
FIGURES_HEIGHT = 108


def build(outline: blocks.Outline) -> Any:
    """Build the deck, or raise one error that lists every slide that does not fit."""
    deck = master.new_deck()
    properties = deck.core_properties
    properties.title, properties.author = outline.title[:255], ""
    properties.comments = properties.last_modified_by = ""
    problems = []
    for number, (title, body) in enumerate(_slides(outline), 1):
        body, notes = _without_notes(body)
        try:
            if number == 1 and body:
                raise InputError("takes only a one-line subtitle. Put the rest under a `## Heading`")
            if body:
                slide = _add_content(deck, title, body)
            else:
                slide = _add_cover(deck, title, outline.subtitle if number == 1 else [])
        except InputError as problem:
            problems.append(f"slide {number} ({title[:40]}) {problem}.")
            continue
        if notes:
            slide.notes_slide.notes_text_frame.text = notes
    if problems:
        raise InputError("\n".join(problems))
    return deck


def _slides(outline: blocks.Outline) -> list[tuple[str, list[Block]]]:
    slides: list[tuple[str, list[Block]]] = [(outline.title, [])]
    for block in outline.blocks:
        if isinstance(block, blocks.Heading) and block.level == 1:
            slides.append((plain(block.text), []))
        else:
            slides[-1][1].append(block)
    if len(slides) > MAX_SLIDES:
        raise InputError(f"a deck holds {MAX_SLIDES} slides at most. Split it.")
    return slides


def _without_notes(body: list[Block]) -> tuple[list[Block], str]:
    said = [plain(block.text) if isinstance(block, blocks.Paragraph | blocks.Quote) else "" for block in body]
    shown = [block for block, text in zip(body, said, strict=True) if not NOTES.match(text)]
    return shown, "\n".join(NOTES.sub("", text, count=1) for text in said if NOTES.match(text))


def _add_cover(deck: Any, title: str, subtitle: Text) -> Any:
    slide = _add_slide(deck, master.COVER, title, master.COVER_SIZE, master.COVER_TITLE)
    shapes.add_panel(slide, (80, 302, 72, 5), look.WARM)
    below = slide.placeholders[1]
    if subtitle:
        shapes.fill(below.text_frame.paragraphs[0], [Span(plain(subtitle))])
    else:
        below.element.getparent().remove(below.element)
    return slide


def _add_content(deck: Any, title: str, body: list[Block]) -> Any:
    prose = [block for block in body if isinstance(block, shapes.Prose)]
    exhibits = [block for block in body if isinstance(block, blocks.Table | blocks.Picture)]
    if len(exhibits) + bool(prose) > 2:
        raise InputError("holds at most two of: text, a table, a picture. Split the slide")
    layout = master.CONTENT if prose else master.TITLE_ONLY
    slide = _add_slide(deck, layout, title, master.TITLE_SIZE, master.TITLE)
    left, top, width, height = _add_bands(slide, body)
    if len(exhibits) + bool(prose) < 2:
        boxes = [(left, top, width, height)]
    elif prose and isinstance(exhibits[0], blocks.Table):
        above = min(height / 2, shapes.prose_height(prose, 18, width))
        boxes = [(left, top, width, above), (left, top + above + 6, width, height - above - 6)]
    else:
        first = (width - GAP) * (0.31 if prose else 0.5)
        boxes = [(left, top, first, height), (left + first + GAP, top, width - first - GAP, height)]
    if prose:
        shapes.add_prose(slide.placeholders[1], prose, boxes.pop(0), 18 if exhibits else 24)
    for exhibit, box in zip(exhibits, boxes, strict=False):
        if isinstance(exhibit, blocks.Table):
            shapes.add_table(slide, exhibit, box)
        else:
            shapes.add_picture(slide, exhibit, box)
    number = copy.deepcopy(list(slide.slide_layout.placeholders)[-1].element)
    number.nvSpPr.cNvPr.id = max(shape.shape_id for shape in slide.shapes) + 1
    slide.shapes.element.insert_element_before(number, "p:extLst")
    return slide


def _add_bands(slide: Any, body: list[Block]) -> master.Box:
    """Add key figures across the top and quotations across the bottom, and return the space between."""
    left, top, width, height = master.BODY
    for block in body:
        if isinstance(block, blocks.Figures):
            shapes.add_figures(slide, block, (left, top, width, FIGURES_HEIGHT))
            top, height = top + FIGURES_HEIGHT + GAP, height - FIGURES_HEIGHT - GAP
    for block in reversed(body):
        if isinstance(block, blocks.Quote):
            tall = shapes.text_height(plain(block.text), 18, width - 30) + 28
            frame = shapes.add_panel(slide, (left, top + height - tall, width, tall), look.TINT)
            shapes.add_panel(slide, (left, top + height - tall, 5, tall), look.WARM)
            shapes.fill(frame.paragraphs[0], block.text, 18, look.DEEP)
            height -= tall + GAP
    if height < -GAP:
        raise InputError("has too many key figures or quotations. Split the slide")
    return left, top, width, height


def _add_slide(deck: Any, layout: int, title: str, size: int, box: master.Box) -> Any:
    if shapes.text_height(title, size, box[2]) > box[3]:
        raise InputError("has too long a title. Shorten it")
    slide = deck.slides.add_slide(deck.slide_layouts[layout])
    shapes.fill(slide.shapes.title.text_frame.paragraphs[0], [Span(title)])
    return slide


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outline", type=Path)
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    prepare(arguments.target, ".pptx")
    deck = build(read_outline(arguments.outline))
    deck.save(arguments.target)
    print(f"Wrote {arguments.target}: {len(deck.slides)} slides")


if __name__ == "__main__":
    run(main)
