"""docs/reference/limits.md gives the figures that the source has. limits.toml says where each one is."""

import re
import tomllib
from dataclasses import astuple
from pathlib import Path
from pkgutil import resolve_name

from agent_core.common.bundled import BUNDLED_SKILLS_DIR

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference/limits.md"
SOURCES = tomllib.loads(Path(__file__).with_name("limits.toml").read_text())
UNITS = {"kB": 2**10, "MB": 2**20, "minutes": 60, "days": 86_400}
FIGURE = re.compile(r"(?<![\w-])(\d+(?:,\d{3})*(?:\.\d+)?)(?: (\w+))?")


def rows():
    area = ""
    for line in PAGE.read_text().partition("|---|\n")[2].partition("\n\n")[0].splitlines():
        heading, what, limit, _ = (cell.strip() for cell in line[1:-1].split("|"))
        area = heading.strip("*") or area
        yield area, what, limit


def constants(words):
    """None stands for a figure that has no constant."""
    name = ""
    for word in words.split():
        if word == "-":
            yield None
            continue
        if ".js:" in word:
            file, _, constant = word.partition(":")
            yield int(re.search(rf"const {constant} = (\w+)", (ROOT / file).read_text())[1])
            continue
        stem = name.rpartition(".")[0] if word.startswith(".") else name.partition(":")[0] + ":"
        value = resolve_name(name := word if ":" in word else stem + word)
        yield from [n for rate in value for n in astuple(rate)] if isinstance(value, tuple) else [value]


def test_every_figure_is_that_of_its_constant(monkeypatch):
    for folder in ("_toolbox", "slide-creation/scripts", "log-triage/scripts"):
        monkeypatch.syspath_prepend(BUNDLED_SKILLS_DIR / folder)
    unread = {(area, what): words for area, section in SOURCES.items() for what, words in section.items()}

    for area, what, limit in rows():
        figures = [(float(text.replace(",", "")), unit) for text, unit in FIGURE.findall(limit)]
        values = list(constants(unread.pop((area, what), "")))
        assert len(figures) == len(values), (area, what)
        for (figure, unit), value in zip(figures, values, strict=True):
            assert value in (None, figure, figure * UNITS.get(unit, 1)), (area, what)
    assert not unread
