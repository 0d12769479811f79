import re
from pathlib import Path

import pytest

from agent_core.common.ip_addresses import HostRule
from agent_core.features.web.settings import PROVIDERS, WebSettings
from agent_core.settings.section import setting_option
from bot.settings import SettingsError
from bot.settings.sources import Sources

MANUAL = (Path(__file__).parents[4] / "docs/guides/web.md").read_text()


@pytest.fixture
def read(tmp_path):
    def read(yaml="", **variables):
        (tmp_path / "config.yaml").write_text(yaml)
        return WebSettings.load(Sources({"CHITAL_HOME": str(tmp_path), **variables}, tmp_path))

    return read


def test_a_key_chooses_its_provider_and_one_setting_overrides_it(read):
    assert read() == WebSettings(provider="duckduckgo")
    for name, provider in PROVIDERS.items():
        for variable in provider.key_variables:
            assert read(**{variable: ' "k" '}) == WebSettings(provider=name, key="k")
    assert read(SEARXNG_URL="localhost:8888/search/") == WebSettings(
        provider="searxng", url="http://localhost:8888"
    )
    both = {"TAVILY_API_KEY": "t", "BOCHA_API_KEY": "b"}
    assert read(**both).key == "t"
    assert read(CHITAL_WEB="Bocha", **both).key == "b"
    assert read(CHITAL_WEB="duckduckgo", **both).key == ""
    assert read(CHITAL_WEB="fetch", **both) == WebSettings(provider=None)
    for yaml in ("web: off", "web: {provider: off, api_key: $UNSET}"):
        assert read(yaml, **both) == WebSettings(fetch=False, provider=None)


def test_the_manual_names_every_setting_and_its_example_loads(read):
    keys = [variable for provider in PROVIDERS.values() for variable in provider.key_variables]
    ours = [setting_option(field, "variable") for field in WebSettings.model_fields.values()]
    assert [name for name in (*filter(None, ours), *keys) if f"`{name}`" not in MANUAL] == []
    found = read(re.search(r"```yaml(.*?)```", MANUAL, re.DOTALL)[1], SEARCH_KEY="k")
    rules = tuple(map(HostRule.parse, ("wiki.corp", "*.dev.corp", "10.20.0.0/16", "127.0.0.1:3000")))
    hosts = ("docs.python.org", "*.wikipedia.org")
    assert found == WebSettings(
        provider="bocha", key="k", allow_hosts=hosts, allow_private=rules, trust_proxy=True
    )
    assert len(read(CHITAL_WEB_ALLOW_PRIVATE="Wiki.corp， fd00::/8; ::1").allow_private) == 3


@pytest.mark.parametrize(
    ("yaml", "problem"),
    [
        ("web: google", "must be one of: auto, tavily"),
        ("web: {provider: brave}", "Set BRAVE_SEARCH_API_KEY"),
        ("web: {provider: searxng}", "Set SEARXNG_URL"),
        ("web: {api_key: k}", "Set web.provider"),
        ("web: {search_url: search.corp}", "no scheme"),
        ("web: {allow_private: [http://wiki.corp]}", "no host or network"),
        ("web: {trust_proxy: maybe}", "must be one of"),
    ],
)
def test_a_bad_setting_names_its_remedy(read, yaml, problem):
    with pytest.raises(SettingsError, match=problem):
        read(yaml)
