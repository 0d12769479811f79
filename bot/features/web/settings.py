"""The search provider, and what web_fetch may reach."""

from dataclasses import replace

from agent_core.common.ip_addresses import HostRule
from agent_core.features.web.settings import PROVIDERS, WebSettings
from bot.settings.sources import Sources
from bot.settings.values import Value

KEYS = ("web",)  # of config.yaml
VARIABLES = {
    "provider": "CHITAL_WEB",
    "search_url": "CHITAL_WEB_SEARCH_URL",
    "allow_private": "CHITAL_WEB_ALLOW_PRIVATE",
    "trust_proxy": "CHITAL_WEB_TRUST_PROXY",
}


def read(sources: Sources) -> WebSettings:
    section = sources.config["web"]
    if section and not isinstance(section.written, dict):  # as in `web: off`
        section = replace(section, written={"provider": section.written})
    sources.warn_of_other_keys(section, [*VARIABLES, "api_key"])
    given = {key: sources.variable(name) or section[key] for key, name in VARIABLES.items()}
    keys = {
        name: [key for key in map(sources.variable, provider.key_variables) if key]
        for name, provider in PROVIDERS.items()
    }
    searxng = sources.variable("SEARXNG_URL")

    chosen = _as_text(given["provider"]).choice(("auto", *PROVIDERS, "fetch", "off"), "auto")
    if chosen == "off":
        return WebSettings(fetch=False, provider=None)
    options = WebSettings(
        provider=None,
        allow_private=_rules(given["allow_private"]),
        trust_proxy=given["trust_proxy"].switch(default=False),
    )
    if chosen == "fetch":
        return options
    if chosen == "auto":
        if section["api_key"]:
            raise section["api_key"].error("does not say whose key it is. Set web.provider too")
        chosen = next((name for name in keys if keys[name]), "searxng" if searxng else "duckduckgo")

    provider, key = PROVIDERS[chosen], next(iter(keys[chosen]), section["api_key"])
    url = given["search_url"] or (searxng if chosen == "searxng" else None)
    if provider.key_variables and not key:
        raise given["provider"].error(f"chooses {provider.title}. Set {provider.key_variables[0]} too")
    if not (url or provider.url):
        raise given["provider"].error(f"chooses {provider.title}. Set SEARXNG_URL too")
    return replace(
        options,
        provider=chosen,
        url=url.url(provider.path.rstrip("/")) if url else "",
        key=key.credential() if provider.key_variables else "",
    )


def _as_text(value: Value) -> Value:
    """YAML reads a bare `off` as a boolean."""
    return replace(value, written="on" if value.written else "off") if type(value.written) is bool else value


def _rules(value: Value) -> tuple[HostRule, ...]:
    try:
        return tuple(map(HostRule.parse, value.words()))
    except ValueError:
        raise value.error(
            "has an entry that is no host or network. Write wiki.corp, *.corp, 10.0.0.5:8080 or 10.0.0.0/8"
        ) from None
