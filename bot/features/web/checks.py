"""Checks for `chital doctor` that the search provider answers."""

from agent_core.features.web.settings import WebSettings
from bot.common.findings import Check, Finding
from bot.settings import Settings


async def check_search(settings: Settings) -> Check:
    from agent_core.features.web.search import check_search_provider

    if not ((web := settings.sections[WebSettings]).key or web.url):
        return  # nobody chose the default provider, so it is not called
    for passed, text in await check_search_provider(web):
        yield Finding("ok" if passed else "FAIL", text)
