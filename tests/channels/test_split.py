import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.markdown import is_blank, parse
from channels.split import split
from channels.telegram.markup import measure, render, utf16_length


def utf8_length(text):
    return len(text.encode())


def json_length(text):
    return len(json.dumps(text))


def code_of(parts):
    return [token for part in parts for token in parse(part) if token.type == "fence"]


class Counted:
    def __init__(self):
        self.sizes = []

    def __call__(self, text):
        self.sizes.append(len(text))
        return len(text)


@pytest.mark.parametrize("text", ["", " \n\t", "\u200b\n"])
def test_blank_text_has_no_parts(text):
    assert list(split(text, 100, len)) == []


def test_a_short_answer_is_measured_once():
    counted = Counted()
    assert list(split("Hello **there**", 100, counted)) == ["Hello **there**"]
    assert len(counted.sizes) == 1


def test_the_first_part_costs_little_however_long_the_rest():
    counted = Counted()
    next(split("A paragraph.\n\n" * 50_000, 1000, counted))
    assert sum(counted.sizes) <= 3000


@pytest.mark.parametrize("unit", ["x", "word ", "line\n", "*a ", "- item\n", "> ", "\n\n.", "```\nx\n", "🇩🇪"])
def test_the_text_measured_grows_with_the_input(unit):
    counted, text = Counted(), unit * (10_000 // len(unit))
    assert list(split(text, 1000, counted))
    assert sum(counted.sizes) <= 5 * len(text)


@pytest.mark.parametrize(
    ("unit", "count", "limit", "size"),
    [
        ("🚀", 3000, 4096, measure),
        ("中", 9000, 20_480, utf8_length),
        ("👩🏽‍💻", 200, 101, utf16_length),
        ("🇩🇪", 200, 103, utf16_length),
        ("e\u0301", 200, 51, len),
    ],
)
def test_no_character_is_cut(unit, count, limit, size):
    parts = list(split(unit * count, limit, size))
    assert len(parts) > 1
    assert "".join(parts) == unit * count
    assert all(size(part) <= limit and not part.replace(unit, "") for part in parts)


def test_blocks_come_before_lines_and_lines_before_words():
    assert next(split("one two three four\n\nfive\nsix seven eight", 30, len)) == "one two three four"
    assert next(split("one two three four\nfive six seven eight", 30, len)) == "one two three four"
    assert next(split("one two three four five sixteen seven", 30, len)) == "one two three four five"


def test_a_heading_stays_with_its_text():
    assert list(split("The first paragraph.\n\n# Head\n\nThe second one.", 36, len)) == [
        "The first paragraph.",
        "# Head\n\nThe second one.",
    ]


@pytest.mark.parametrize("span", ["**a b c d**", "`a b c d`", "[a b c](https://x.y)", "~~a b c~~", "_a b c_"])
def test_inline_spans_stay_whole(span):
    for limit in range(30, 60):
        assert sum(part.count(span) for part in split(f"{span} and " * 20, limit, len)) == 20


def test_a_cut_makes_no_list_or_heading():
    for limit in range(10, 30):
        parts = split("so 1. a - b # c > d " * 10, limit, len)
        assert " ".join(render(part).text for part in parts) == ("so 1. a - b # c > d " * 10).strip()


@pytest.mark.parametrize(
    ("first", "margin"),
    [
        ("", ""),
        ("  ", "  "),
        ("> ", "> "),
        ("10. ", "    "),
        ("- a\n  - b\n\n    ", "    "),
        ("> - ", ">   "),
    ],
)
@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_a_fence_is_closed_and_opened_again(first, margin, fence):
    code = "".join(f"    line_{n} = **{n}**\n" for n in range(200))
    body = "".join(margin + line for line in code.splitlines(keepends=True))
    parts = list(split(f"{first}{fence}python\n{body}{margin}{fence}", 500, len))
    assert {token.info for token in code_of(parts)} == {"python"}
    assert "".join(token.content for token in code_of(parts)) == code
    assert all(len(part) <= 500 and part.endswith(fence) for part in parts)


def test_one_very_long_line_of_code_stays_code():
    parts = list(split(f"```js\n{'x' * 9000}\n```", 4096, measure))
    assert len(parts) == 3
    assert "".join(token.content.strip() for token in code_of(parts)) == "x" * 9000


def test_a_table_repeats_its_header():
    header, rows = "| n | square |\n|---|---|\n", [f"| {n} | {n * n} |" for n in range(100)]
    parts = list(split(header + "\n".join(rows), 200, len))
    assert all(part.startswith(header) for part in parts)
    assert [row for part in parts for row in part.splitlines()[2:]] == rows


def test_a_header_too_large_to_repeat_loses_nothing():
    parts = list(split(f"| {'h' * 300} |\n|---|\n" + "| r |\n" * 100, 100, len))
    assert max(map(len, parts)) <= 100
    assert ("".join(parts).count("h"), "".join(parts).count("r")) == (300, 100)


def test_a_limit_below_one_character_is_an_error():
    with pytest.raises(ValueError, match="too small"):
        list(split("🚀🚀", 1, utf16_length))


def test_a_long_report_reaches_telegram_whole_with_its_code_as_code():
    prose = (
        "## Part {0}\n\nSome **bold** text, `f()`, 1 < 2 🚀.\n\n- See [w{0}x](https://example.com/a_b).\n\n"
    )
    code = [f'    if a[{n}] < b and c_d > 2 ** 3: print("<{n}> & *ok*")' for n in range(130)]
    before, after = ("".join(map(prose.format, numbers)) for numbers in (range(120), range(120, 240)))
    parts = list(split(before + "```python\n" + "\n".join(code) + "\n```\n\n" + after, 4096, measure))
    pages = [render(part) for part in parts]
    whole = "\n".join(page.text for page in pages)
    assert re.findall(r"w(\d+)x", whole) == [str(n) for n in range(240)]
    assert [line for token in code_of(parts) for line in token.content.splitlines()] == code
    assert "**bold" not in whole and "```" not in whole
    assert all(len(page.entities) <= 100 and utf16_length(page.text) <= 4096 for page in pages)
    assert len(parts) <= 14


PIECES = [
    *("\n", "\n\n", "\r\n", " ", "    ", "\t", "> ", "- ", "1. ", "# ", "**", "`", "\\", "🚀", "|", "---"),
    *("\n```\n", "\n```py\n", "~~~", "\n|a|b|\n|-|-|\n", "[a](http://b)", "x" * 40),
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.none(), max_size=80),
    st.integers(16, 120),
    st.sampled_from([len, utf8_length, json_length, measure]),
)
def test_parts_fit_and_hold_everything_in_order(pieces, limit, size):
    text = "".join(piece or chr(0x4E00 + index) for index, piece in enumerate(pieces))
    parts = list(split(text, limit, size))
    assert all(size(part) <= limit and not is_blank(render(part).text) for part in parts)
    shown = re.findall("[\u4e00-\u4eff]", "".join(render(part).text for part in parts))
    assert list(dict.fromkeys(shown)) == re.findall("[\u4e00-\u4eff]", text)
    assert parts == list(split(text, limit, size))
