from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.features.web import links
from agent_core.features.web.fetch import parse_url

AROUND = [
    "{}",
    "See {}.",
    "({}), and",
    "[{0}]({0})",
    "<{}>",
    '{{"a": "{}"}}',
    "**{}**",
    "看看{}，好吗",
    "'{}'",
]
WORDS = st.text("abcXYZ019", min_size=1, max_size=8)
PATHS = st.builds(
    "/{}{}{}".format, WORDS, st.sampled_from(["/", "?q=", "?a=1&b=", "_(x)_", "%20", "鹿"]), WORDS
)


def known(text, **how):
    return set(map(links.fingerprint, links.find(text, **how)))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(PATHS, st.sampled_from(AROUND), WORDS)
def test_a_url_is_known_in_any_sentence_and_not_with_anything_added(path, around, data):
    url = f"https://site.test{path}"
    found = known(around.format(url))
    assert links.fingerprint(parse_url(url)) in found & known(around.format(url[8:]), typed=True)
    for changed in (url + data, url.replace("//", f"//{data}."), url.replace("//", f"//{data}@")):
        assert links.fingerprint(parse_url(changed)) not in found
    for echoed in (url, url.lower(), url[:-1], f"{url}&from=search"):
        assert not links.in_search_result(around.format(echoed), f"about {url}")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"[]()%@:/.\\?#a1 鹿\0", "http://", "xn--", "\ud800"])).map("".join))
def test_any_text_gives_only_web_urls(text):
    assert {url.scheme for url in links.find(text, typed=True)} <= {"http", "https"}
    assert len(links.in_search_result(text, "deer")) <= len(known(text))


def test_a_broken_international_name_does_not_spoil_the_other_links():
    text = "https://xn--... and https://xn--mnchen-3y... and https://site.test/a"
    assert links.in_search_result(text, "deer") == [links.fingerprint(parse_url("https://site.test/a"))]


def test_a_search_within_a_site_is_no_echo():
    url = "https://docs.site.test/3/asyncio.html"
    assert links.in_search_result(url, "site:docs.site.test/3 asyncio") == [links.fingerprint(parse_url(url))]
