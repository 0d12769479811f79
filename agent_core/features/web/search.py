"""Sends a query to the configured search provider, and parses the results in that provider's format."""

import asyncio
import html
import io
import json
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any
from urllib.parse import parse_qs, urlsplit

from yarl import URL

from agent_core.features.web.network import WebClient, WebError, WebRequestError, read_body
from agent_core.features.web.settings import PROVIDERS, WebSettings

TIMEOUT_SECONDS = 15.0
MAX_RESPONSE_MB = 2.0
MAX_SNIPPET_CHARS = 600
RETRY_SECONDS = (1.1, 2.2)  # a free plan may allow one request a second

_OTHER_PROVIDER_HINT = (
    "choose another provider with CHITAL_WEB or a key such as TAVILY_API_KEY or BOCHA_API_KEY"
)


@dataclass
class SearchHit:
    title: str
    url: str
    snippet: str = ""


class SearchClient:
    """Calls one search provider. Its URL may be private, since the operator chose it."""

    def __init__(self, network: WebClient, options: WebSettings) -> None:
        assert options.provider, "search is offered only with a provider"
        self._network, self._name, self._key = network, options.provider, options.key
        self._provider = PROVIDERS[options.provider]
        self._url = URL((options.url or self._provider.url) + self._provider.path)

    async def search(self, query: str, count: int) -> list[SearchHit]:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for pause in (*RETRY_SECONDS, None):
                    status, body = await self._send(query, count)
                    if status != 429 or pause is None:
                        break
                    await asyncio.sleep(pause)
        except TimeoutError:
            raise self._failure(f"did not answer in {TIMEOUT_SECONDS:g} s") from None
        except WebRequestError as error:
            raise self._failure(f"cannot be used: {error}") from None
        if status != 200:
            raise self._status_error(status)
        try:
            hits = await asyncio.to_thread(self._parse_results, body)
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError):
            raise self._failure("answered with a challenge or another page, not with results") from None
        found = {hit.url: hit for hit in hits if re.fullmatch(r"(?i)https?://\S{1,2000}", hit.url)}
        return list(found.values())[:count]

    async def _send(self, query: str, count: int) -> tuple[int, bytes]:
        method, request = self._request(query, count)
        async with self._network.request(method, self._url, **request) as response:
            await read_body(response, body := io.BytesIO(), MAX_RESPONSE_MB)
            return response.status, body.getvalue()

    def _request(self, query: str, count: int) -> tuple[str, dict[str, Any]]:
        bearer = {"Authorization": f"Bearer {self._key}"}
        match self._name:
            case "tavily":
                return "POST", {"headers": bearer, "json": {"query": query, "max_results": count}}
            case "bocha":
                return "POST", {"headers": bearer, "json": {"query": query, "count": count, "summary": True}}
            case "infoquest":
                return "POST", {"headers": bearer, "json": {"query": query, "format": "JSON"}}
            case "brave":
                headers = {"X-Subscription-Token": self._key, "Accept": "application/json"}
                params = {"q": query, "count": count, "text_decorations": "false"}
                return "GET", {"headers": headers, "params": params}
            case "searxng":
                return "GET", {"params": {"q": query, "format": "json"}}
        return "POST", {"data": {"q": query, "b": ""}}

    def _parse_results(self, body: bytes) -> list[SearchHit]:
        if self._name == "duckduckgo":
            return _DuckDuckGoPage().read(body.decode(errors="replace"))
        answer = json.loads(body)
        match self._name:
            case "brave":
                if answer["type"] != "search":
                    raise ValueError
                rows = answer.get("web", {}).get("results", [])  # `web` is left out when nothing matches
            case "bocha":
                if int(answer["code"]) != 200:
                    raise self._status_error(int(answer["code"]))
                rows = (answer["data"].get("webPages") or {}).get("value") or []
            case "infoquest":
                pages = [page["content"]["results"] for page in answer["search_result"]["results"]]
                rows = [row for page in pages for row in page.get("organic") or ()]
                rows += [row for page in pages for row in (page.get("top_stories") or {}).get("items", ())]
            case _:
                rows = answer["results"]
                if not rows and answer.get("unresponsive_engines"):
                    raise self._failure("found nothing, and some of its engines did not answer it")
        return [
            _hit(
                _first(row, "title", "name"),
                _first(row, "url"),
                _first(row, "summary", "content", "description", "desc", "snippet"),
            )
            for row in rows
        ]

    def _status_error(self, status: int) -> WebError:
        keys = self._provider.key_variables
        if self._name == "searxng" and status == 403:
            return self._failure("answered HTTP 403", "add json to search.formats in its settings.yml")
        if not keys and status in (202, 403, 418, 429):
            return self._failure(f"answered with a challenge for robots (HTTP {status})", "try later")
        if keys and status in (401, 402, 403, 422, 429, 432, 433):
            return self._failure(f"refused (HTTP {status})", f"check {keys[0]} and its plan's quota")
        return self._failure(f"answered HTTP {status}")

    def _failure(self, problem: str, remedy: str = "") -> WebError:
        setting = "SEARXNG_URL or " * (self._name == "searxng") + "CHITAL_WEB_SEARCH_URL"
        remedy = remedy or f"check the network, the proxy and {setting}"
        return WebError(
            f"{self._provider.title} {problem}. The operator can {remedy}, or {_OTHER_PROVIDER_HINT}."
        )


def _first(row: dict[str, Any], *keys: str) -> str:
    text = next((str(row[key]) for key in keys if row.get(key)), "")
    return text.encode(errors="ignore").decode()  # a snippet may be cut in the middle of an emoji


def _hit(title: str, url: str, snippet: str) -> SearchHit:
    title, snippet = (" ".join(html.unescape(text).split())[:MAX_SNIPPET_CHARS] for text in (title, snippet))
    return SearchHit(title, url, snippet)


class _DuckDuckGoPage(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[dict[str, str]] = []
        self._field = self._closing_tag = ""
        self._is_advert = self._says_none = False

    def read(self, page: str) -> list[SearchHit]:
        self.feed(page)
        if not (self._rows or self._says_none):
            raise ValueError("not a page of results")
        return [_hit(**row) for row in self._rows]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        classes, link = (attributes.get("class") or "").split(), attributes.get("href") or ""
        self._says_none |= any(name.endswith("no-results") for name in classes)
        if "result" in classes:
            self._is_advert = "result--ad" in classes
        elif "result__a" in classes and not self._is_advert:
            if urlsplit(link).path == "/l/":  # by way of its own redirect
                link = parse_qs(urlsplit(link).query).get("uddg", [link])[0]
            self._rows.append({"title": "", "url": link, "snippet": ""})
            self._field, self._closing_tag = "title", tag
        elif "result__snippet" in classes and self._rows and not self._is_advert:
            self._field, self._closing_tag = "snippet", tag

    def handle_endtag(self, tag: str) -> None:
        if tag == self._closing_tag:
            self._field = ""

    def handle_data(self, data: str) -> None:
        if self._field:
            self._rows[-1][self._field] += data


async def check_search_provider(options: WebSettings) -> list[tuple[bool, str]]:
    """Make one search for `chital doctor`. A paid provider charges for it."""
    if options.provider is None:
        return [(True, "Web search is off.")]
    try:
        await SearchClient(WebClient(), options).search("weather", 1)
    except WebError as error:
        return [(False, f"Web search: {error}")]
    return [(True, f"Web search works, through {PROVIDERS[options.provider].title}.")]
