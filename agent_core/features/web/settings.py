"""The settings of the web tools: the search provider, and the hosts that `web_fetch` may reach."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

from agent_core.common.ip_addresses import HostRule
from agent_core.sandbox.settings import AllowedHosts
from agent_core.settings import Section, SettingsSources, Value, reader, setting
from agent_core.settings.field_types import Credential, Switch


@dataclass(frozen=True)
class Provider:
    """A search service."""

    title: str
    url: str  # empty if the operator must give one
    path: str
    key_variables: tuple[str, ...] = ()


# With `auto`, the first provider whose key or URL is set is used.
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
_CHOICES = ("auto", *PROVIDERS, "fetch", "off")
_HostRules = Annotated[
    tuple[HostRule, ...], reader(lambda value, _: list(map(HostRule.parse, value.words())))
]


class WebSettings(Section):
    """These settings apply to the tools `web_search` and `web_fetch`."""

    heading = "Web"
    config_key = "web"
    other_variables = {
        variable: ("", f"The key for {provider.title}. Setting it chooses that provider")
        for provider in PROVIDERS.values()
        for variable in provider.key_variables
    } | {"SEARXNG_URL": ("", "The URL of your SearXNG server. Setting it chooses that provider")}

    fetch: bool = True
    provider: str | None = setting(  # None: no search
        "duckduckgo",
        "The [search provider](../guides/web.md). `fetch` turns search off, and `off` turns both tools off",
        variable="CHITAL_WEB",
        shown_default="`auto`",
        schema={"enum": [*_CHOICES, False]},
    )
    url: str = setting(
        "", "Its base URL", key="search_url", variable="CHITAL_WEB_SEARCH_URL", shown_default="the provider's"
    )
    key: Credential = setting("", "Its key, if the provider's own variable is not set", key="api_key")
    allow_hosts: AllowedHosts = setting(
        (),
        "Hosts that `web_fetch` may always reach [without asking](../guides/web.md#private-data)",
        variable="CHITAL_WEB_ALLOW_HOSTS",
    )
    allow_private: _HostRules = setting(
        (),
        "Private hosts and networks that `web_fetch` may reach",
        variable="CHITAL_WEB_ALLOW_PRIVATE",
        problem="has an entry that is no host or network. "
        "Write wiki.corp, *.corp, 10.0.0.5:8080 or 10.0.0.0/8",
        schema={"type": ["array", "string"], "items": {"type": "string"}},
    )
    trust_proxy: Switch = setting(
        False, "Let the proxy look up host names that the bot cannot", variable="CHITAL_WEB_TRUST_PROXY"
    )

    @classmethod
    def read(cls, section: Value, sources: SettingsSources) -> Self:
        if section and not isinstance(section.written, dict):  # as in `web: off`
            section = replace(section, written={"provider": section.written})
        values = cls.gather(section, sources)
        name, url, key = _choose_provider(values, sources)
        if name == "off":
            return cls.build({}, sources, fetch=False, provider=None)
        return cls.build(values, sources, provider=None if name == "fetch" else name, url=url, key=key)


def _choose_provider(values: dict[str, Value], sources: SettingsSources) -> tuple[str, str, str]:
    """Return the name, URL and key of the search provider."""
    keys = {
        name: [key for key in map(sources.variable, provider.key_variables) if key]
        for name, provider in PROVIDERS.items()
    }
    choice, searxng = values["provider"], sources.variable("SEARXNG_URL")
    if isinstance(choice.written, bool):  # YAML reads a bare `off` as a boolean
        choice = replace(choice, written="on" if choice.written else "off")
    name = choice.choice(_CHOICES, "auto")
    if name in ("fetch", "off"):
        return name, "", ""
    if name == "auto":
        if values["key"]:
            raise values["key"].error("does not say whose key it is. Set web.provider too")
        name = next((name for name in keys if keys[name]), "searxng" if searxng else "duckduckgo")
    provider, key = PROVIDERS[name], next(iter(keys[name]), values["key"])
    url = values["url"] or (searxng if name == "searxng" else None)
    if provider.key_variables and not key:
        raise choice.error(f"chooses {provider.title}. Set {provider.key_variables[0]} too")
    if not (url or provider.url):
        raise choice.error(f"chooses {provider.title}. Set SEARXNG_URL too")
    base_url = url.url(provider.path.rstrip("/")) if url else ""
    return name, base_url, key.credential() if provider.key_variables else ""
