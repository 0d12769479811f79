import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.markdown import parse
from channels.split import split
from channels.wecom.markup import measure, render
from tests.fakes.wecom_markup import read

PIECES = [*"*_`~\\[]()<>&#|-=!@: \n\n", "a", "汉", "1.", "all", "<think>", "<@ana>", "&amp;", "**", "```"]
markdown = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 in __init__ and src/*.py, lib/*.py",
        "C:\\Users\\.config and &amp; and handlers[0](event) and handlers[0]()",
        "List<String> <b>x</b> <think>kept</think>",
        "title\n===\n[note]: here",
        "@all @所有人 <@ana> ana@all.example",
    ],
)
def test_ordinary_text_reads_as_written(text):
    reading = read(render(text))
    assert (reading.text.replace("\u200b", ""), reading.pings) == (text, False)


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\n**bold**, *slanted*, ~~struck~~, `co*de` and [a link](https://example.com/a_b)",
        "1. one\n   - inner\n2. two\n\n> quoted\n> \n> ```python\n> print('<b>')\n> ```",
        "| a | b |\n| --- | --: |\n| x \\| y | 1 |",
    ],
)
def test_formatting_is_kept(text):
    assert render(text) == text


def test_bold_works_beside_chinese_punctuation():
    assert read(render("请**「注意」**这里")).text.replace("\u200b", "") == "请「注意」这里"


def test_a_picture_becomes_a_link_and_code_is_not_folded_away():
    assert render("![chart](https://example.com/c.png)") == "[chart](https://example.com/c.png)"
    assert read(render("```\n<think>x</think>\n```")).code.replace("\u200b", "") == "<think>x</think>"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(markdown)
def test_no_letter_is_lost_and_nobody_is_pinged(text):
    written = "".join(leaf.content for token in parse(text) for leaf in token.children or [token])
    reading = read(render(text))
    assert not reading.pings
    assert all(reading.text.count(letter) >= written.count(letter) for letter in "a汉k")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(markdown)
def test_every_part_fits_whether_live_or_not(text):
    for part in split(text * 3, 80, measure):
        assert len(render(part).encode()) < len(render(part, live=True).encode()) <= 80
