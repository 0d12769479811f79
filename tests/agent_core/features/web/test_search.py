import asyncio

import pytest
from aiohttp import web

from agent_core.features.web import search
from agent_core.features.web.network import WebClient, WebError
from agent_core.features.web.search import SearchClient, SearchHit, check_search_provider
from agent_core.features.web.settings import PROVIDERS, WebSettings
from tests.fakes.web import CHALLENGE, SEARCH_KEY, FakeSearch, RecordingProxy

QUERY = "鹿 & a=b"


def ask(provider, fake, key=SEARCH_KEY):
    return SearchClient(WebClient(), WebSettings(provider=provider, url=fake.url, key=key)).search(QUERY, 3)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_provider_gives_hits_or_a_failure_that_names_the_setting(provider):
    async with FakeSearch(provider) as fake:
        assert await ask(provider, fake) == [SearchHit(*hit) for hit in fake.hits[:3]]
        assert fake.queries == [QUERY]
        fake.hits = []
        assert await ask(provider, fake) == []

        for variable in PROVIDERS[provider].key_variables[:1]:
            with pytest.raises(WebError, match=f"check {variable}"):
                await ask(provider, fake, "wrong")
        for page in (CHALLENGE, {"text": "[]"}, {"text": "{}"}):
            fake.pages[fake.path] = page
            with pytest.raises(WebError, match=r"a challenge.*CHITAL_WEB"):
                await ask(provider, fake)
    with pytest.raises(WebError, match=r"no connection.*CHITAL_WEB_SEARCH_URL"):
        await ask(provider, fake)


@pytest.mark.parametrize(
    ("provider", "page", "problem"),
    [
        ("duckduckgo", {"status": 202, "text": CHALLENGE}, "challenge for robots.*CHITAL_WEB"),
        ("searxng", {"status": 403}, r"search\.formats"),
        ("searxng", {"text": '{"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}'}, "its engines"),
        ("bocha", {"text": '{"code": "403", "data": null}'}, "BOCHA_API_KEY"),
        ("brave", {"status": 302, "headers": {"Location": "/takes-the-key"}}, "HTTP 302"),
    ],
)
async def test_a_refusal_is_not_taken_for_an_empty_list(provider, page, problem):
    async with FakeSearch(provider) as fake:
        fake.pages[fake.path] = page
        with pytest.raises(WebError, match=problem):
            await ask(provider, fake)
        assert len(fake.requests) == 1


async def test_a_rate_limit_is_waited_out_and_silence_is_not(monkeypatch):
    monkeypatch.setattr(search, "RETRY_SECONDS", (0, 0))
    async with FakeSearch("brave") as fake:
        answer = fake.pages[fake.path]

        async def limited(request):
            return await answer(request) if len(fake.requests) == 3 else web.Response(status=429)

        fake.pages[fake.path], fake.hits = (
            limited,
            [("Cut \ud83d", "https://a.example", ""), ("x", "js:", "")],
        )
        assert await ask("brave", fake) == [SearchHit("Cut", "https://a.example")]

        monkeypatch.setattr(search, "TIMEOUT_SECONDS", 0.05)
        fake.pages[fake.path] = lambda _: asyncio.Future()
        with pytest.raises(WebError, match=r"did not answer.*CHITAL_WEB_SEARCH_URL"):
            await ask("brave", fake)


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
async def test_the_doctor_searches_through_the_proxy(scheme, monkeypatch):
    async with FakeSearch("tavily") as fake, RecordingProxy() as proxy:
        monkeypatch.setenv("http_proxy", f"{scheme}://{proxy.address}")
        [(passed, _)] = await check_search_provider(
            WebSettings(provider="tavily", url=fake.url, key=SEARCH_KEY)
        )
        assert passed and proxy.ports == {fake.port}
        [(passed, line)] = await check_search_provider(
            WebSettings(provider="tavily", url=fake.url, key="wrong")
        )
        assert not passed and "TAVILY_API_KEY" in line
