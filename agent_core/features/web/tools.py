"""web_search and web_fetch."""

import asyncio
import functools
from collections.abc import Sequence
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from yarl import URL

from agent_core.common.redaction import MARK
from agent_core.common.workspace import Workspace
from agent_core.db.database import Transaction
from agent_core.features.web import address_guard, fetch
from agent_core.features.web.network import Network, WebError
from agent_core.features.web.search import Searcher
from agent_core.features.web.settings import PROVIDERS, WebOptions
from agent_core.features.web.shared_requests import Shared
from agent_core.policy.rules import Act
from agent_core.runs.runs import RunKind
from agent_core.tools.interfaces import Hooks
from agent_core.tools.run_context import Job, RunContext
from agent_core.tools.services import Services
from agent_core.tools.tool import Result, Tool, ToolError
from agent_core.tools.toolset import Kit

# At once, in the whole process. Waiting for another run's request takes no slot.
MOST_SEARCHES = 8
MOST_FETCHES = 16
DEFAULT_RESULTS = 5
MOST_RESULTS = 20
LONGEST_QUERY = 400  # as Tavily and Brave allow


class WebKit(Kit):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._options, self._network = services.sections[WebOptions], Network()
        self._fetcher = fetch.Fetcher(
            self._network, address_guard.Guard(self._options, address_guard.look_up)
        )
        self._searches, self._fetches = asyncio.Semaphore(MOST_SEARCHES), asyncio.Semaphore(MOST_FETCHES)
        self._shared: WeakKeyDictionary[Job, Shared] = WeakKeyDictionary()

    def tools(self) -> Sequence[type[Tool]]:
        search = (WebSearch,) if self._options.provider else ()
        return (*search, WebFetch) if self._options.fetch else search

    async def search(self, job: Job, query: str, count: int) -> str:
        work = functools.partial(self._search, query, count)
        return await self._shared.setdefault(job, Shared()).ask((query, count), work)

    async def fetch(self, job: Job, text: str, workspace: Workspace, reach: address_guard.Reach) -> str:
        url = fetch.parse(text)
        work = functools.partial(self._fetch, url, workspace, reach)
        return await self._shared.setdefault(job, Shared()).ask(url, work)

    async def _search(self, query: str, count: int) -> str:
        async with self._searches:
            hits = await Searcher(self._network, self._options).search(query, count)
        listed = (f"{n}. {hit.title}\n{hit.url}\n{hit.snippet}".strip() for n, hit in enumerate(hits, 1))
        return "\n\n".join(listed) or "No results. Try other words."

    async def _fetch(self, url: URL, workspace: Workspace, reach: address_guard.Reach) -> str:
        async with self._fetches:
            return await self._fetcher.fetch(url, workspace, reach)


class WebSearch(Tool):
    """Search the web. Cite the URLs that you rely on."""

    name = "web_search"
    read_only = True
    concurrent = True

    query: str
    max_results: int | None = None

    def check(self, context: RunContext) -> None:
        if not self.query.strip() or len(self.query) > LONGEST_QUERY:
            raise ToolError(f"a query must have from 1 to {LONGEST_QUERY} characters.")
        _refuse_secrets(context, self.query)

    async def act(self, context: RunContext) -> Act:
        web = context.services.sections[WebOptions]
        await _refuse_unlisted(context, URL(web.url or PROVIDERS[web.provider or ""].url))
        return await super().act(context)

    async def run(self, context: RunContext, position: int) -> Result:
        count = max(1, min(self.max_results or DEFAULT_RESULTS, MOST_RESULTS))
        try:
            text = await context.services.parts[WebKit].search(
                context.job, " ".join(self.query.split()), count
            )
        except WebError as error:
            notice = context.say("web.search_failed", reason=str(error))
            return Result(f"Error: {error}", failed=True, notices={self.name: notice})
        return Result(text, notices={self.name: ""})


class WebFetch(Tool):
    """Read a web page as Markdown. A PDF or other file is saved to the workspace."""

    name = "web_fetch"
    read_only = True
    concurrent = True

    url: str

    def check(self, context: RunContext) -> None:
        try:
            _refuse_secrets(context, self.url, str(fetch.parse(self.url)))
        except WebError as error:
            raise ToolError(str(error)) from None

    async def act(self, context: RunContext) -> Act:
        await _refuse_unlisted(context, fetch.parse(self.url))
        return await super().act(context)

    async def run(self, context: RunContext, position: int) -> Result:
        reach = await _reach(context)
        try:
            return Result(
                await context.services.parts[WebKit].fetch(context.job, self.url, context.workspace, reach)
            )
        except WebError as error:
            raise ToolError(str(error)) from None


async def _reach(context: RunContext) -> address_guard.Reach:
    """An investigation, sub-agents and all, keeps to its hook's hosts: anybody may have written the alert."""
    lead = context.job.claim.run
    if lead.kind != RunKind.ALERT:
        return None

    def hosts(tx: Transaction) -> tuple[str, ...]:
        hooks = context.services.parts.all(Hooks)
        return tuple(host for each in hooks for host in each.allowed_hosts(tx, lead))

    return await context.services.db.run(hosts)


async def _refuse_unlisted(context: RunContext, url: URL) -> None:
    try:
        address_guard.require_listed(url, await _reach(context))
    except WebError as error:
        raise ToolError(str(error)) from None


def _refuse_secrets(context: RunContext, *texts: str) -> None:
    for text in texts:
        for form in (text, unquote(text), unquote(unquote(text))):
            if MARK in context.services.secrets.redact(form):  # a plain one arrives already redacted
                raise ToolError("it holds one of the bot's secrets, which must not leave this machine.")
