"""A web site, the search providers, and a proxy that remembers what it was told."""

from html import escape
from urllib.parse import quote

from aiohttp import web

from tests.fakes.proxy import FakeProxy
from tests.fakes.server import LoopbackServer

SEARCH_KEY = "made-up-search-key-123456"
CHALLENGE = '<form id="challenge-form"><div class="anomaly-modal__title">Are you human?</div></form>'


class FakeSite(LoopbackServer):
    """`pages` maps a path to HTML, to the arguments of a Response, or to a handler."""

    def __init__(self):
        super().__init__()
        self.pages, self.requests = {}, []
        self.app.router.add_route("*", "/{path:.*}", self._answer)

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def redirect(self, path, to):
        self.pages[path] = {"status": 302, "headers": {"Location": to}}

    async def serve_tls(self, context):
        """Returns the port."""
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        return self._runner.addresses[-1][1]

    async def _answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path, {"status": 404})
        if isinstance(page, str):
            return web.Response(text=page, content_type="text/html")
        return web.Response(**page) if isinstance(page, dict) else await page(request)


class FakeSearch(FakeSite):
    """Speaks as `provider`, and checks the method, the key and the fields as that one does."""

    def __init__(self, provider):
        super().__init__()
        self.queries = []
        self.hits = [(f"Deer {n}", f"https://deer.example/{n}?a=1&b=2", f"梅花鹿 & {n}") for n in range(1, 9)]
        self.path = {
            "brave": "/res/v1/web/search",
            "bocha": "/v1/web-search",
            "infoquest": "/",
            "duckduckgo": "/html/",
        }.get(provider, "/search")
        self.pages[self.path] = getattr(self, f"_{provider}")

    def _rows(self, *keys):
        return [dict(zip(keys, hit, strict=True)) for hit in self.hits]

    async def _posted(self, request):
        if request.method != "POST" or request.headers.get("Authorization") != f"Bearer {SEARCH_KEY}":
            raise web.HTTPUnauthorized
        self.queries.append((body := await request.json())["query"])
        return body

    async def _tavily(self, request):
        count = (await self._posted(request)).get("max_results", 5)
        return web.json_response({"results": self._rows("title", "url", "content")[:count]})

    async def _bocha(self, request):
        count = (await self._posted(request))["count"]
        pages = {"value": self._rows("name", "url", "summary")[:count]}
        return web.json_response({"code": 200, "data": {"webPages": pages}})

    async def _infoquest(self, request):
        assert (await self._posted(request))["format"] == "JSON"
        page = {"content": {"results": {"organic": self._rows("title", "url", "desc")}}}
        return web.json_response({"search_result": {"results": [page]}})

    async def _brave(self, request):
        if request.method != "GET" or request.headers.get("X-Subscription-Token") != SEARCH_KEY:
            raise web.HTTPUnprocessableEntity
        self.queries.append(request.query["q"])
        rows = self._rows("title", "url", "description")[: int(request.query["count"])]
        return web.json_response({"type": "search", **({"web": {"results": rows}} if rows else {})})

    async def _searxng(self, request):
        assert request.query["format"] == "json"
        self.queries.append(request.query["q"])
        return web.json_response(
            {"results": self._rows("title", "url", "content"), "unresponsive_engines": []}
        )

    async def _duckduckgo(self, request):
        self.queries.append((await request.post())["q"])
        page = '<div class="result result--ad"><a class="result__a" href="https://ads.example/">Buy</a></div>'
        for number, (title, url, snippet) in enumerate(self.hits):
            link = f"//duckduckgo.com/l/?uddg={quote(url, safe='')}&rut=0" if number % 2 else url
            page += (
                f'<div class="result"><h2><a class="result__a" href="{escape(link)}">{title}</a></h2>'
                f'<a class="result__snippet"><b>{escape(snippet[:2])}</b>{escape(snippet[2:])}</a></div>'
            )
        none = "" if self.hits else '<div class="no-results">No results.</div>'
        return web.Response(text=page + none, content_type="text/html")


class RecordingProxy(FakeProxy):
    heard = b""

    async def _serve(self, reader, writer):
        feed = reader.feed_data

        def record(data):
            self.heard += data
            feed(data)

        self.heard += bytes(reader._buffer)
        reader.feed_data = record
        await super()._serve(reader, writer)
