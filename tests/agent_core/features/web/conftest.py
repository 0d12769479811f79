from ipaddress import ip_address

import pytest

from agent_core.features.web import address_guard
from tests.fakes.web import FakeSite


class Names(dict):
    """A resolver. A name's answers are given in turn, and the last one stays."""

    async def __call__(self, host):
        if host not in self:
            raise OSError("no such name")
        answers = self[host]
        return [ip_address(text) for text in (answers.pop(0) if answers[1:] else answers[0]).split()]


@pytest.fixture(autouse=True)
def names(monkeypatch):
    names = Names({"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"]})
    monkeypatch.setattr(address_guard, "resolve_host", names)
    return names


@pytest.fixture
async def site():
    async with FakeSite() as site:
        site.pages["/"] = "<p>Welcome</p>"
        yield site
