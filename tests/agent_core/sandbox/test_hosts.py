import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.sandbox import allowed_hosts


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Example.COM.", "example.com"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("HTTPS://example.com/simple/?a=b", "example.com"),
        ("http://[0::1]:81/", "[::1]:81"),
        ("例子.example", "xn--fsqu00a.example"),
    ],
)
def test_an_entry_has_one_spelling(written, meant):
    assert allowed_hosts.normalize_entry(written) == meant


@pytest.mark.parametrize(
    "written",
    ["*", "*.", "a*.example", "*.10.0.0.1", "10.0.0.0/8", "8080", "a:0", "a:x", "a..b", "u:p@a", "ftp://a"],
)
def test_what_is_not_a_host_is_refused(written):
    with pytest.raises(ValueError):
        allowed_hosts.normalize_entry(written)


@pytest.mark.parametrize(
    ("host", "port", "how"),
    [
        ("a.example", 80, "exact"),
        ("a.example", 443, "exact"),
        ("a.example", 22, None),
        ("www.a.example", 443, None),
        ("b.example", 8443, "exact"),
        ("b.example", 443, None),
        ("x.y.c.example", 443, "wildcard"),
        ("x.c.example", 22, None),
        ("named.c.example", 443, "exact"),
        ("c.example", 443, None),
        ("abc.example", 443, None),
        ("x.c.example.other", 443, None),
    ],
)
def test_what_a_list_allows(host, port, how):
    assert (
        allowed_hosts.match(["a.example", "b.example:8443", "*.c.example", "named.c.example"], host, port)
        == how
    )


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("aZ1.-:[]@/%* \n例", max_size=8), st.sampled_from([80, 443, 8080]))
def test_the_entry_named_in_a_refusal_allows_that_connection(authority, port):
    try:
        host, _ = allowed_hosts.split(authority)
    except ValueError:
        return
    assert (
        allowed_hosts.match([allowed_hosts.normalize_entry(allowed_hosts.entry_for(host, port))], host, port)
        == "exact"
    )
