"""The web tools' settings. Light enough to import before the agent stack."""

from dataclasses import dataclass, field

from agent_core.common.ip_addresses import HostRule


@dataclass(frozen=True)
class Provider:
    title: str
    url: str  # empty if the operator must give one
    path: str
    key_variables: tuple[str, ...] = ()


# The first whose key or URL is set is the one used.
PROVIDERS = {
    "tavily": Provider("Tavily", "https://api.tavily.com", "/search", ("TAVILY_API_KEY",)),
    "brave": Provider(
        "Brave",
        "https://api.search.brave.com",
        "/res/v1/web/search",
        ("BRAVE_SEARCH_API_KEY", "BRAVE_API_KEY"),
    ),
    "bocha": Provider("Bocha", "https://api.bochaai.com", "/v1/web-search", ("BOCHA_API_KEY",)),
    "infoquest": Provider("InfoQuest", "https://search.infoquest.bytepluses.com", "", ("INFOQUEST_API_KEY",)),
    "searxng": Provider("SearXNG", "", "/search"),
    "duckduckgo": Provider("DuckDuckGo", "https://html.duckduckgo.com", "/html/"),
}


@dataclass(frozen=True)
class WebSettings:
    fetch: bool = True
    provider: str | None = "duckduckgo"  # None: no search
    url: str = ""  # empty: the provider's own
    key: str = field(default="", repr=False)
    allow_private: tuple[HostRule, ...] = ()
    trust_proxy: bool = False  # to look names up, and so to judge those that we cannot
