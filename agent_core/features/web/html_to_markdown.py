"""Converts HTML to Markdown: the main article if there is one, and otherwise all of the page's text.

This module is slow to import and to run, so both happen in a thread.
"""

import contextlib
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from urllib.parse import urljoin

from lxml import etree  # type: ignore[import-untyped]

warnings.filterwarnings("ignore", module="urllib3.contrib.socks")  # about a downloader that we do not use
import trafilatura  # noqa: E402
from trafilatura.utils import decode_file  # noqa: E402

logging.getLogger("trafilatura").setLevel(logging.CRITICAL)  # it logs each odd page, with its URL

PARSE_TIMEOUT_SECONDS = 5.0  # for each of the two parsers
MAX_TEXT_CHARS = 2_000_000
MIN_ARTICLE_CHARS = 300
# Past these trafilatura is not tried: its time or its memory grows much faster than the page.
MAX_ELEMENTS = 30_000
MAX_DEPTH = 200
MAX_ATTRIBUTES = 200

_WEB_CHARSET = re.compile(r"(?i)utf-?(8|16)|iso|windows|latin|gb|big5|shift|euc|koi8")
_HIDDEN = frozenset(("script", "style", "template", "svg", "select", "title"))
_BLOCKS = {
    **dict.fromkeys(("div", "br", "tr", "dt", "dd", "section", "nav", "header", "footer"), "\n"),
    **dict.fromkeys(("p", "ul", "ol", "table", "blockquote"), "\n\n"),
    **{f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)},
}
_OPENINGS = {**_BLOCKS, "li": "\n- ", "td": " | ", "th": " | ", "pre": "\n```\n"}
_CLOSINGS = {**dict.fromkeys(_BLOCKS, "\n"), "pre": "\n```\n"}


def decode_body(body: bytes, charset: str | None) -> str:
    """Decode with the declared charset if that works, and otherwise detect the encoding."""
    if charset and _WEB_CHARSET.match(charset):
        with contextlib.suppress(LookupError, ValueError):
            return body.decode(charset)
    return decode_file(body)


def to_markdown(html: str, url: str) -> str:
    page = _PageText(url)
    complete = page.read(html)
    whole, article = page.text(), ""
    if complete and page.within_limits and not page.is_index and len(whole) >= MIN_ARTICLE_CHARS:
        with contextlib.suppress(_DeadlineExceeded, RecursionError), _deadline():
            article = _article(html, page.base)
    text = article if len(article) >= MIN_ARTICLE_CHARS else whole
    title = " ".join(page.title.split())[:300]
    heading = f"# {title}" if title and not text.startswith(f"# {title}") else ""
    if not complete:
        text += "\n\n[The rest of the page is too long or too intricate to read.]"
    return f"{heading}\n\n{text or '[The page shows no text. It may need JavaScript.]'}".strip()


def _article(html: str, url: str) -> str:
    found = trafilatura.extract(
        html, url, output_format="markdown", include_links=True, favor_recall=True, fast=True
    )
    return found or ""


class _PageText:
    """A target for lxml's parser that collects all text and measures the page, without building a tree."""

    def __init__(self, url: str) -> None:
        self.base, self.title, self.within_limits = url, "", True
        self._parts: list[str] = []
        self._open: list[str] = []  # what closes each open element
        self._within = dict.fromkeys((*_HIDDEN, "a", "pre"), 0)
        self._chars = self._elements = self._linked = self._prose = 0

    @property
    def is_index(self) -> bool:
        """Whether the page is mostly links, which trafilatura would drop as navigation."""
        return self._linked > 2 * self._prose

    def read(self, html: str) -> bool:
        """Parse the page, and return whether its end was reached within the limits."""
        parser, end = (
            etree.HTMLParser(target=self, encoding="utf-8"),
            time.monotonic() + PARSE_TIMEOUT_SECONDS,
        )
        data = html.encode(errors="replace") or b" "
        for start in range(0, len(data), 4096):
            if time.monotonic() > end or self._chars > MAX_TEXT_CHARS:
                return False
            parser.feed(data[start : start + 4096])
        parser.close()
        return True

    def text(self) -> str:
        return re.sub(r"\n{3,}", "\n\n", "".join(self._parts)).strip()

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._elements += _span(attributes.get("colspan", "")) * _span(attributes.get("rowspan", ""))
        if self._elements > MAX_ELEMENTS or len(self._open) > MAX_DEPTH or len(attributes) > MAX_ATTRIBUTES:
            self.within_limits = False
        link = self._link(attributes.get("href", "")) if tag in ("a", "base") else ""
        if tag == "base":
            self.base, link = link or self.base, ""
        self._write("[" if link else _OPENINGS.get(tag, ""))
        self._open.append(f"]({link})" if link else _CLOSINGS.get(tag, ""))
        if tag in self._within:
            self._within[tag] += 1

    def end(self, tag: str) -> None:
        if tag in self._within:
            self._within[tag] -= 1
        self._write(self._open.pop() if self._open else "")

    def data(self, text: str) -> None:
        if self._within["title"] and not self._within["svg"]:
            self.title += text[: max(0, 1000 - len(self.title))]
        if self._is_hidden():
            return
        if not self._within["pre"]:
            text = re.sub(r"\s+", " ", text)
            if not self._parts or self._parts[-1].endswith(("\n", " ")):
                text = text.lstrip()
        if self._within["a"]:
            self._linked += len(text)
        else:
            self._prose += len(text.strip())
        self._write(text)

    def close(self) -> None:
        pass

    def _is_hidden(self) -> bool:
        return any(map(self._within.get, _HIDDEN))

    def _write(self, text: str) -> None:
        if text and not self._is_hidden():
            self._parts.append(text)
            self._chars += len(text)

    def _link(self, href: str) -> str:
        with contextlib.suppress(ValueError):
            link = urljoin(self.base, href.strip())
            if href and not href.startswith("#") and link.startswith("http") and len(link) <= 2000:
                return link.replace(" ", "%20").replace("(", "%28").replace(")", "%29")
        return ""


def _span(text: str) -> int:
    return max(1, int(digits[0])) if text and (digits := re.search(r"[1-9]\d{0,5}", text)) else 1


class _DeadlineExceeded(BaseException):
    """Stops trafilatura, which would catch an ordinary Exception and continue."""


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    """Limit the time of the enclosed code. A thread cannot be cancelled, so each call checks the clock."""
    end, before = time.monotonic() + PARSE_TIMEOUT_SECONDS, sys.gettrace()

    def watch(*_: object) -> None:
        if time.monotonic() > end:
            raise _DeadlineExceeded

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(before)
