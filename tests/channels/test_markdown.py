import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.markdown import escape, is_blank
from channels.telegram.markup import MAX_TEXT_UTF16_UNITS, measure, render, utf16_length
from tests.fakes import markup

MARKS = [
    *"*_`~[]()<>#-+=!|&\\/.:@ \n\t1a中",
    "**",
    "```",
    "~~",
    "1. ",
    "- ",
    "http://x.y",
    "&amp;",
    "🚀",
    "    ",
]
marked_text = st.lists(st.sampled_from(MARKS), max_size=20).map("".join)


def styled(markdown):
    text, entities = render(markdown)
    return [(entity.type, markup.covered(text, entity._asdict())) for entity in entities]


@pytest.mark.parametrize(
    "text",
    [
        "a < b && c > d",
        "my_var_name and other_name",
        "__init__.py and __main__",
        "2*3*4, 2**3**4, a*b*c and (a+b)*(c+d)*(e)",
        "src/*.py and lib/*.js, **/*.md",
        "an unclosed ** and **more",
        "<!channel> <b>x</b> &amp; &#35;",
        r"C:\Users\x\.ssh and \\server\share",
        "make \\\nall",
        "[1]: https://example.com/source",
        "handlers[0](event) and handlers[1]()",
        "https://example.com/@dana/_a_/b",
        "[Dana](tg://user?id=5) [x](javascript:alert(1))",
        "one\ntwo\n===",
        "#",
    ],
)
def test_ordinary_text_reads_as_written(text):
    assert render(text) == (text, [])


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("# Title", [("bold", "Title")]),
        ("🚀 **a** *b* _c_ ~~d~~", [("bold", "a"), ("italic", "b"), ("italic", "c"), ("strikethrough", "d")]),
        ("**注意：**请看", [("bold", "注意：")]),
        ("**file**s in **/tmp/**", [("bold", "file"), ("bold", "/tmp/")]),
        ("x\n\n> a\n> > b", [("blockquote", "a\n\nb")]),
        ("[site](https://example.com) `a*b*`", [("text_link", "site"), ("code", "a*b*")]),
        ("```\n| a | b |\n|---|---|\n  **c**\n```", [("pre", "| a | b |\n|---|---|\n  **c**")]),
        ("ask @dana_k, not me@example.com", [("code", "@dana_k")]),
    ],
)
def test_formatting_becomes_entities(markdown, expected):
    assert styled(markdown) == expected


def test_lists_keep_their_numbers_and_depth():
    assert render("3. a\n   - b\n     c\n4. d\n\nend").text == "3. a\n   • b\n      c\n4. d\n\nend"


def test_code_keeps_its_language():
    assert render("```python\nx\n```").entities[0].language == "python"


def test_words_after_a_fence_are_not_taken_for_a_language():
    assert render("```你好\nx\n```").text == "你好\nx"


def test_tables_are_aligned_by_display_width():
    assert styled("| Region | Sum |\n|---|--:|\n| 华东 | 5 |\n| **West** | 1200 |") == [
        ("pre", "Region |  Sum\n-------+-----\n华东   |    5\nWest   | 1200")
    ]


@pytest.mark.parametrize(
    "markdown",
    [
        ">" * 500 + " kept\n\nlast",
        "".join("  " * depth + "- x\n" for depth in range(80)) + "  " * 80 + "- kept\n\nlast",
        "[" * 500 + "kept last",
        "| a |\n|---|\n| b | kept | last |",
        "| a |\n|---|\n| [kept](https://example.com/last) |",
        '[a](https://example.com "kept") ![last](https://example.com/a.png)',
        "```sh kept\nlast\n```",
    ],
    ids=range(7),
)
def test_nothing_vanishes(markdown):
    assert re.findall("kept|last", render(markdown).text) == ["kept", "last"]


def test_the_plain_form_keeps_addresses_and_pings_nobody():
    assert render("**See** [this](https://example.com), @dana").plain() == (
        "See this (https://example.com), @\u2060dana"
    )


def test_addresses_stay_usable():
    assert render("[Ben](mailto:ben@example.com)") == ("Ben (ben@example.com)", [])
    assert render("[post](https://example.com/@dana)").plain() == "post (https://example.com/@dana)"


def test_more_entities_than_telegram_shows_do_not_fit():
    assert measure("`a` " * 100) <= MAX_TEXT_UTF16_UNITS < measure("`a` " * 101)


@pytest.mark.parametrize(
    "text",
    [
        "sales_2024.csv",
        "Done (3 of 4). Is a < b? Yes!",
        "2 * 3, ~5 [ok] #1",
        r"C:\Users\x",
        "__init__.py",
        "-5",
    ],
)
def test_escape_leaves_ordinary_text_alone(text):
    assert escape(text) == text


@settings(derandomize=True, max_examples=400, deadline=None)
@given(marked_text, st.sampled_from(["{}", "Saved {} today", "- {}", "> {}"]))
def test_escaped_text_reads_literally(text, template):
    line = " ".join(filter(None, map(str.strip, text.splitlines())))
    if line:
        assert render(template.format(escape(text))).text == render(template.format("X")).text.replace(
            "X", line
        )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(marked_text | st.text(st.characters(), max_size=30))
def test_telegram_accepts_whatever_is_rendered(markdown):
    formatted = render(markdown)
    shown, _ = markup.render(formatted.text, None, [entity._asdict() for entity in formatted.entities])
    assert shown or is_blank(markdown)
    assert utf16_length(formatted.text) <= utf16_length(formatted.plain()) <= measure(markdown)
    assert formatted.plain().count("中") >= markdown.count("中") or "http" in markdown
