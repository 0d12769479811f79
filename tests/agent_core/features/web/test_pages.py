import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.features.web import html_to_markdown

URL = "https://site.test/docs/page"
PROSE = "The chital is a deer that lives in the forests of India. " * 8
ARTICLE = (
    "<html><head><title>Deer</title><script>track()</script></head><body><nav><a href='/'>Home</a></nav>"
    f"<article><h2>Range</h2><p>{PROSE}<a href='map'>A map</a></p><pre><code>if a:\n  b</code></pre>"
    "<table><tr><th>Year<th>Count<tr><td>2020<td>41</table></article><footer>Cookies</footer></body></html>"
)


def test_an_article_keeps_its_structure_and_loses_its_surroundings():
    text = html_to_markdown.to_markdown(ARTICLE, URL)
    assert text.startswith("# Deer\n\n## Range")
    for part in ("[A map](https://site.test/docs/map)", "```\nif a:\n  b\n```", "| 2020 | 41 |"):
        assert part in text
    assert not any(part in text for part in ("Home", "Cookies", "track"))


def test_a_short_page_and_a_list_of_links_come_back_whole():
    assert html_to_markdown.to_markdown("Back  at <b>noon</b><style>p{}</style>", URL) == "Back at noon"
    links = "".join(f"<li><a href='{n}'>Chapter number {n}</a>" for n in range(60))
    assert html_to_markdown.to_markdown(f"<html><base href='/book/'><ul>{links}</ul>", URL).splitlines() == [
        f"- [Chapter number {n}](https://site.test/book/{n})" for n in range(60)
    ]
    for html in ("", "<div id=app></div><script>render()</script>"):
        assert "JavaScript" in html_to_markdown.to_markdown(html, URL)


@pytest.mark.parametrize(
    "trap",
    [
        "<table>" + "<tr><td colspan=9999 rowspan=9999>a" * 500 + "</table>",
        "<div>" * 1000,
        "<p " + " ".join(f"a{n}=1" for n in range(1000)) + ">",
        "<i>a</i>" * 31_000,
    ],
    ids=["spans", "depth", "attributes", "elements"],
)
def test_a_page_that_would_stall_trafilatura_is_read_without_it(trap, monkeypatch):
    monkeypatch.setattr(html_to_markdown, "PARSE_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(html_to_markdown.trafilatura, "extract", lambda *_, **__: pytest.fail("it was tried"))
    assert html_to_markdown.to_markdown(f"<p>{PROSE}</p>{trap}<p>The end", URL).endswith("The end")


def test_a_reading_that_overruns_is_ended(monkeypatch):
    def endless(*_, **__):
        while True:
            html_to_markdown._span("1")

    monkeypatch.setattr(html_to_markdown, "PARSE_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(html_to_markdown.trafilatura, "extract", endless)
    tracer = sys.gettrace()
    assert "[A map](https://site.test/docs/map)" in html_to_markdown.to_markdown(ARTICLE, URL)
    assert sys.gettrace() is tracer

    monkeypatch.setattr(html_to_markdown, "MAX_TEXT_CHARS", 1000)
    assert html_to_markdown.to_markdown(f"<p>{PROSE}" * 100, URL).endswith("too intricate to read.]")


PIECES = [
    "<a href='//['>",
    "<a href=x>",
    "</a>",
    "<pre>",
    "</p>",
    "<td colspan=x>",
    "<svg>",
    "<!--",
    "\0",
    "鹿",
]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "</html>", "<title>", "&#xd800;", "<?xml encoding='gbk'?>"])))
def test_broken_markup_never_loses_what_came_before_it(pieces):
    assert "Hello" in html_to_markdown.to_markdown("<p>Hello</p>" + "".join(pieces), URL)
