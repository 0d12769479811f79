"""A fact is a person's or a room's, and is seen nowhere else."""

import pytest

from agent_core.store import facts
from bot.commands import memory
from tests.fakes.model import ToolCall
from tests.stage import ADMIN, ANA, BEN, GROUP, results, script

OTHER_GROUP = -200


@pytest.fixture(autouse=True)
async def started(stage):
    await stage.start(CHITAL_SANDBOX="none")


async def use(stage, chat, user, tool, **arguments):
    """Have the model call a tool, and return the request in which it sees the result."""
    stage.model.respond = script(ToolCall(tool, arguments), "ok")
    await stage.ask(chat, "@chital_bot go", user=user)
    stage.model.respond = script("ok")
    return stage.model.requests[-1]


async def prompt(stage, chat=ANA):
    await stage.ask(chat, "@chital_bot hello", user=ANA)
    return stage.model.requests[-1].text()


@pytest.mark.parametrize(
    ("home", "elsewhere"),
    [(ANA, [(GROUP, ANA), (BEN, BEN), (ADMIN, ADMIN)]), (GROUP, [(ANA, ANA), (OTHER_GROUP, ANA)])],
)
async def test_a_fact_cannot_be_seen_or_deleted_from_anywhere_else(stage, home, elsewhere):
    await stage.ask(home, "/remember a zebra by command", user=ANA)
    await use(stage, home, ANA, "memory_add", content="a zebra by tool")

    for chat, user in elsewhere:
        assert "zebra" not in (await use(stage, chat, user, "memory_search", query="a by")).text()
        assert "no memory 1" in results(await use(stage, chat, user, "memory_delete", fact_id=1))[-1]
        for command in ("/memory", "/memory by", "/forget 2", "/forget by", "/forget all"):
            stage.telegram.say(chat, command, user=user)
        await stage.settled()
        assert "zebra" not in "".join(stage.texts(chat))

    assert (await stage.ask(home, "/memory", user=ANA)).endswith("#1 a zebra by command\n#2 a zebra by tool")


async def test_a_groups_facts_serve_everybody_in_it(stage):
    await stage.ask(GROUP, "/remember we ship on Fridays", user=BEN)

    assert "we ship on Fridays" in await prompt(stage, GROUP)
    assert "Only an admin" in await stage.ask(GROUP, "/forget all", user=BEN)
    assert await stage.ask(GROUP, "/forget all", user=ADMIN) == "Facts forgotten: 1."


async def test_a_fact_outlasts_new_and_a_restart_and_is_shown_once(stage):
    await use(stage, ANA, ANA, "memory_add", content="Ana likes tea")
    await stage.ask(ANA, "/new")
    await stage.restart()

    assert [(await prompt(stage)).count("Ana likes tea") for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("which", ["1", "#1", "ÜBER  tea", "ALL"])
async def test_a_forgotten_fact_leaves_the_prompt(stage, which):
    await stage.ask(ANA, "/remember coffee über tea")
    assert "coffee" in await prompt(stage)
    await stage.ask(ANA, f"/forget {which}")

    assert "coffee" not in await prompt(stage)
    assert "remember nothing" in await stage.ask(ANA, "/memory")


async def test_the_model_can_search_and_forget(stage):
    for fact in ("green tea", "black tea at noon", "coffee"):
        await stage.ask(ANA, f"/remember {fact}")

    found = results(await use(stage, ANA, ANA, "memory_search", query="Green TEA"))
    assert found == ["Memory 1: green tea\nMemory 2: black tea at noon"]
    assert "coffee" not in (await use(stage, ANA, ANA, "memory_delete", fact_id=3)).text()


async def test_forget_deletes_nothing_when_several_match(stage):
    for text in ("/remember green tea", "/remember black tea", "/remember green  tea"):
        await stage.ask(ANA, text)

    assert "I forgot none" in await stage.ask(ANA, "/forget tea")
    assert "No fact here matches" in await stage.ask(ANA, "/forget %")
    assert (await stage.ask(ANA, "/memory")).endswith(":\n#1 green tea\n#2 black tea")


async def test_markdown_in_a_fact_is_shown_as_written(stage):
    fact = r"# **a** _b_ `c` [d](http://example.com) <b> | C:\new\*.txt"
    await stage.ask(ANA, f"/remember {fact}")

    assert (await stage.ask(ANA, "/memory")).endswith(f"#1 {fact}")
    assert await stage.ask(ANA, "/forget 1") == f"Forgotten: {fact}"
    assert not any(message.entities for message in stage.telegram.visible(ANA))


async def test_the_limits_are_named(stage, monkeypatch):
    monkeypatch.setattr(facts, "MOST", 2)
    monkeypatch.setattr(memory, "LISTED", 1)

    assert "up to 1,000 characters" in await stage.ask(ANA, f"/remember {'x' * 1001}")
    await stage.ask(ANA, "/remember one")
    await stage.ask(ANA, "/remember two")
    assert "2 facts here, which is the limit" in await stage.ask(ANA, "/remember three")
    assert "its limit" in results(await use(stage, ANA, ANA, "memory_add", content="three"))[0]
    assert "#2 two\nAnd 1 more" in await stage.ask(ANA, "/memory")
