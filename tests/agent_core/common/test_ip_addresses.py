"""Pure decisions: no address here is ever connected to."""

from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.ip_addresses import HostRule, is_local_name, is_permitted, is_public, parse_ip_literal

NOT_PUBLIC = """
127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0X7F.1 127.0.0.1. 0 10.1.2.3 172.16.0.1 192.168.1.1
169.254.0.7 100.64.0.1 198.18.0.5 192.0.0.192 168.63.129.16 224.0.0.1 240.0.0.1 255.255.255.255
:: ::1 [::1] fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::ffff:7f00:1 ::10.0.0.1 ::ffff:0:a00:1
64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
"""


def test_only_public_addresses_are_public_in_any_spelling():
    assert [host for host in NOT_PUBLIC.split() if is_public(parse_ip_literal(host))] == []
    for host in ("93.184.216.34", "172.32.0.1", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"):
        assert is_public(parse_ip_literal(host)), host
    for name in ("example.com", "cafe.de", "1.2.3.4.example", "1.2.3.4 x", ""):
        assert parse_ip_literal(name) is None


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.ip_addresses(v=4))
def test_every_form_of_an_address_is_judged_alike(address: IPv4Address):
    for spelling in (str(int(address)), hex(int(address)), ".".join(f"0{part:o}" for part in address.packed)):
        assert parse_ip_literal(spelling) == address
    for carrier in (f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80):
        assert is_public(IPv6Address(carrier)) == is_public(address)


@pytest.mark.parametrize(
    ("rule", "host", "address", "expected"),
    [
        ("Wiki.Corp", "wiki.corp.", "10.0.0.1", True),
        ("wiki.corp", "a.wiki.corp", "10.0.0.1", False),
        ("*.corp", "a.wiki.corp", "10.0.0.1", True),
        ("*.wiki.corp", "notwiki.corp", "10.0.0.1", False),
        ("维基.corp", "xn--3jsx02g.corp", "10.0.0.1", True),
        ("10.0.0.9/8", "any.example", "::ffff:10.2.0.1", True),
        ("10.0.0.0/8", "10.0.0.1", "192.168.0.1", False),
        ("fd00::/8", "any.example", "fd00::5", True),
        ("10.0.0.1:80", "any.example", "10.0.0.1", True),
        ("wiki.corp:81", "wiki.corp", "10.0.0.1", False),
    ],
)
def test_a_rule_allows_what_it_names_and_no_more(rule, host, address, expected):
    assert is_permitted(host, parse_ip_literal(address), 80, (HostRule.parse(rule),)) == expected


def test_what_is_not_a_rule_is_refused():
    for text in ("*", "http://wiki.corp", "10.0.0.0/33", "10.1", "wiki.corp:0", "wiki.corp/page", "a..b", ""):
        with pytest.raises(ValueError):
            HostRule.parse(text)


def test_some_names_are_local_by_their_form():
    assert all(map(is_local_name, ("localhost", "a.LOCALHOST.", "wiki", "db.internal", "nas.home.arpa")))
    assert not any(map(is_local_name, ("example.com", "local.example.com")))
