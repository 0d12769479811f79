"""Decisions alone: the guard opens no connection."""

import pytest

from agent_core.common.ip_addresses import HostRule
from agent_core.features.web.address_guard import AddressGuard
from agent_core.features.web.fetch import parse_url
from agent_core.features.web.network import WebError
from agent_core.features.web.settings import WebSettings

PUBLIC, FAKE, ALLOW, TRUST = "93.184.216.34", "198.18.0.9", "WEB_ALLOW_PRIVATE", "WEB_TRUST_PROXY"
BY_NAME = "the proxy looks it up"


@pytest.mark.parametrize(
    ("host", "found", "setup", "expected"),
    [
        ("a.example", f"2606:4700::1 10.0.0.1 {PUBLIC}", "", f"{PUBLIC} 2606:4700::1"),
        ("a.example", "10.0.0.1", "", ALLOW),
        ("a.example", "64:ff9b::a00:1", "", ALLOW),
        ("[64:ff9b::a00:1]", None, "", ALLOW),
        ("a.example", None, "", "was not found"),
        ("a.example", FAKE, "", TRUST),
        ("a.example", FAKE, "trust", FAKE),
        ("nas.lan", FAKE, "trust", ALLOW),
        (FAKE, None, "trust", ALLOW),
        ("a.example", PUBLIC, "proxy", PUBLIC),
        ("a.example", "10.0.0.1", "proxy", ALLOW),
        ("a.example", FAKE, "proxy", TRUST),
        ("a.example", None, "proxy", TRUST),
        ("a.example", PUBLIC, "proxy trust", BY_NAME),
        ("a.example", FAKE, "proxy trust", BY_NAME),
        ("a.example", None, "proxy trust", BY_NAME),
        ("a.example", "10.0.0.1", "proxy trust", ALLOW),
        ("10.1", None, "proxy trust", ALLOW),
        ("localhost", None, "proxy trust", ALLOW),
        ("wiki.corp", None, "proxy", BY_NAME),
        ("wiki.corp", "10.0.0.1", "", "10.0.0.1"),
    ],
)
async def test_where_a_host_leads(names, monkeypatch, host, found, setup, expected):
    if found:
        names[host] = [found]
    if "proxy" in setup:
        monkeypatch.setenv("all_proxy", "http://proxy.invalid")
    guard = AddressGuard(
        WebSettings(allow_private=(HostRule.parse("wiki.corp"),), trust_proxy="trust" in setup), names
    )
    if expected in (ALLOW, TRUST, "was not found"):
        with pytest.raises(WebError, match=expected):
            await guard.addresses(parse_url(host))
    else:
        assert (" ".join(map(str, await guard.addresses(parse_url(host)))) or BY_NAME) == expected


def test_a_url_is_read_as_people_write_it():
    assert str(parse_url(" <Example.com:8443/a b#part> ")) == "https://example.com:8443/a%20b"
    assert (
        str(parse_url("http://１２７。0。0。1/")) == str(parse_url("http://0x7f.1/")) == "http://127.0.0.1/"
    )
    for text in (
        "",
        "file:///x",
        "mailto:a@b.c",
        "http://",
        "http://a:99999",
        "http://[",
        "a.b/" + "x" * 9000,
    ):
        with pytest.raises(WebError, match="not an http"):
            parse_url(text)
