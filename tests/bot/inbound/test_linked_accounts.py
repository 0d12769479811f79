"""Accounts that the settings call one person."""

import pytest

from tests.stage import ADMIN, ANA, BEN, STRANGER


@pytest.fixture
def link(stage):
    async def link(*accounts):
        named = [account if isinstance(account, str) else f"telegram:{account}" for account in accounts]
        (stage.folder / "config.yaml").write_text(f"people:\n  ana: {named}")
        await stage.restart(CHITAL_SANDBOX="none")

    return link


def listed(answer):
    return [line.partition(" (")[0] for line in answer.splitlines()[1:]]


async def test_they_share_one_memory_and_unlinking_leaves_it_with_the_first(stage, link):
    await link(ANA, STRANGER)
    await stage.ask(ANA, "/remember green tea")
    await stage.ask(STRANGER, "/remember a window seat")

    for chat in (ANA, STRANGER):
        assert listed(await stage.ask(chat, "/memory")) == ["#1 green tea", "#2 a window seat"]
    assert "remember nothing" in await stage.ask(BEN, "/memory")
    await stage.ask(STRANGER, "hello")
    assert "green tea" in stage.model.requests[-1].text()

    await link(ANA)

    assert "window seat" in await stage.ask(ANA, "/memory")
    assert "not set up to work with you" in await stage.ask(STRANGER, "/memory")


async def test_each_has_the_highest_role_of_any_until_they_are_unlinked(stage, link):
    await link(ANA, ADMIN)
    assert all("admin" in text for text in [await stage.ask(user, "/whoami") for user in (ANA, ADMIN)])

    await link(ANA)
    assert "member" in await stage.ask(ANA, "/whoami")
    assert "admin" in await stage.ask(ADMIN, "/whoami")


async def test_what_a_later_account_knew_before_comes_back_when_it_is_unlinked(stage, link):
    await link(ANA)
    await stage.ask(BEN, "/remember my own fact")

    await link(ANA, BEN)
    await stage.ask(BEN, "/remember a shared fact")
    assert "my own" not in await stage.ask(ANA, "/memory")

    await link(ANA)
    assert listed(await stage.ask(BEN, "/memory")) == ["#1 my own fact"]
    await stage.ask(BEN, "hello")
    assert "shared fact" not in stage.model.requests[-1].text()
