"""A fact is a person's or a room's, and is seen nowhere else."""

import re
from datetime import UTC, datetime

import pytest

from agent_core.features.memory import facts
from bot.features.memory import commands as memory_commands
from tests.agent_core.agent.team import call, configure, is_sub_agent, turn
from tests.agent_core.features.memory.learner import change, fire_schedules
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


async def listed(stage, command="/memory", chat=ANA):
    """Without each fact's date and source."""
    return re.sub(r" \(\d{4}-.*\)$", "", await stage.ask(chat, command, user=ANA), flags=re.MULTILINE)


@pytest.mark.parametrize(
    ("home", "elsewhere"),
    [(ANA, [(GROUP, ANA), (BEN, BEN), (ADMIN, ADMIN)]), (GROUP, [(ANA, ANA), (OTHER_GROUP, ANA)])],
)
async def test_a_fact_cannot_be_seen_or_deleted_from_anywhere_else(stage, home, elsewhere):
    await stage.ask(home, "/remember a zebra by command", user=ANA)
    await use(stage, home, ANA, "memory_add", content="a zebra by tool")

    for chat, user in elsewhere:
        assert "zebra" not in (await use(stage, chat, user, "memory_search", query="command tool")).text()
        assert "no memory 1" in results(await use(stage, chat, user, "memory_delete", fact_id=1))[-1]
        for command in ("/memory", "/memory by", "/memory tool x", "/forget 2", "/forget by", "/forget all"):
            stage.telegram.say(chat, command, user=user)
        await stage.settled()
        assert "zebra" not in "".join(stage.texts(chat))

    assert (await listed(stage, chat=home)).endswith("#1 a zebra by command\n#2 a zebra by tool")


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
    assert (await listed(stage, "/forget the green drink")).endswith("/forget ID:\n#1 green tea")
    assert "No fact here matches" in await stage.ask(ANA, "/forget %")
    assert (await listed(stage)).endswith(":\n#1 green tea\n#2 black tea")


async def test_markdown_in_a_fact_is_shown_as_written(stage):
    fact = r"# **a** _b_ `c` [d](http://example.com) <b> | C:\new\*.txt"
    await stage.ask(ANA, f"/remember {fact}")

    assert (await listed(stage)).endswith(f"#1 {fact}")
    assert await stage.ask(ANA, "/forget 1") == "Forgotten: #1."
    assert not any(message.entities for message in stage.telegram.visible(ANA))


async def test_the_limits_are_named(stage, monkeypatch):
    monkeypatch.setattr(facts, "MAX_FACTS_PER_SCOPE", 2)
    monkeypatch.setattr(memory_commands, "PAGE_SIZE", 1)

    assert "up to 1,000 characters" in await stage.ask(ANA, f"/remember {'x' * 1001}")
    await stage.ask(ANA, "/remember one")
    await stage.ask(ANA, "/remember two")
    assert "2 facts here, which is the limit" in await stage.ask(ANA, "/remember three")
    assert "its limit" in results(await use(stage, ANA, ANA, "memory_add", content="three"))[0]
    assert "#2 two\nAnd 1 more" in await listed(stage, "/memory o")


async def test_pages_search_and_export(stage, monkeypatch):
    monkeypatch.setattr(memory_commands, "PAGE_SIZE", 2)
    days = {datetime.now(UTC).date()}
    await stage.ask(BEN, "/remember Ben's own")
    await stage.ask(ADMIN, "/remember team: deploys are frozen")
    await stage.ask(ANA, "/remember 404 pages are blue")
    await use(stage, ANA, ANA, "memory_add", content="Ana 喜欢绿茶")
    days.add(datetime.now(UTC).date())

    assert (await listed(stage)).endswith(
        "blue\n#4 Ana 喜欢绿茶\nPage 1 of 2, from new to old. Next: /memory 2"
    )
    for command in ("/memory 2", "/memory PAGE 2"):
        assert ":\n#2 deploys are frozen\nPage 2 of 2" in await listed(stage, command)
    for command in ("/memory 404", "/memory search 404", "/memory blue page"):
        assert await listed(stage, command) == "These match:\n#3 404 pages are blue"

    await stage.ask(ANA, "/memory export")
    [file] = stage.files(ANA)
    assert file.name == "memory.md"
    assert re.sub("|".join(map(str, days)), "today", file.data.decode()).splitlines() == [
        "- #2 deploys are frozen (today, by /remember, for the whole team)",
        "- #3 404 pages are blue (today, by /remember)",
        "- #4 Ana 喜欢绿茶 (today, noted by me)",
    ]


async def test_chinese_is_found_by_any_part(stage):
    fact = "周五用grafana检查支付服务的告警"
    await stage.ask(ANA, f"/remember {fact}")
    await stage.ask(ANA, "/remember 午饭吃面")

    for query in ("告警", "支付服务", "grafana", "警", "ＧＲＡＦＡＮＡ", "支付有什么告警？"):
        assert results(await use(stage, ANA, ANA, "memory_search", query=query))[-1] == f"Memory 1: {fact}"
        assert await listed(stage, f"/memory {query}") == f"These match:\n#1 {fact}"


async def test_only_admins_write_the_teams_facts_and_all_see_them(stage):
    assert "Only an admin" in await stage.ask(ANA, "/remember team: a rumour")
    assert (
        "only an admin"
        in results(await use(stage, ANA, ANA, "memory_add", content="a rumour", team=True))[-1]
    )
    await stage.ask(ADMIN, "/remember 团队：staging is birch")
    await use(stage, GROUP, ADMIN, "memory_add", content="production is oak", team=True)

    assert "Only an admin" in await stage.ask(ANA, "/forget 1")
    assert "only an admin" in results(await use(stage, ANA, ANA, "memory_delete", fact_id=2))[-1]
    await stage.ask(ADMIN, "/forget all")
    for chat in (ANA, GROUP, OTHER_GROUP):
        assert re.findall(r"Memory \d: (.*)]", await prompt(stage, chat))[-2:] == [
            "staging is birch",
            "production is oak",
        ]
    assert stage.rows("SELECT count(*) FROM facts") == [(2,)]

    stage.model.respond = script("Staging is birch.")
    await stage.ask(ANA, "which is which?")
    await stage.ask(ADMIN, "/forget birch")
    assert results(await use(stage, ANA, ANA, "memory_search", query="birch"))[-1] == "Nothing found."


async def test_a_viewer_cannot_change_a_groups_memory(stage):
    await stage.ask(GROUP, "/remember we ship on Fridays", user=BEN)
    await stage.restart(TELEGRAM_ALLOWED_USERS=str(ANA))
    change(stage, "UPDATE people SET role = 'viewer'")

    for command in ("/remember a rumour", "/forget 1", "/memory off"):
        assert "A viewer cannot" in await stage.ask(GROUP, command, user=BEN)
    assert "Fridays" in await stage.ask(GROUP, "/memory", user=BEN)


async def test_earlier_conversations_are_searched_until_all_is_forgotten(stage):
    places = [(ANA, ANA), (BEN, BEN), (GROUP, BEN), (OTHER_GROUP, ANA)]
    for chat, user in places:
        await stage.ask(chat, f"@chital_bot the invoices are in drawer{abs(chat)}", user=user)
        await stage.ask(chat, "/new", user=user)

    async def drawers():
        found = [await use(stage, *place, "memory_search", query="invoice") for place in places]
        return [re.findall(r"drawer(\d+)", results(request)[-1]) for request in found]

    assert await drawers() == [["11"], ["12"], ["100"], ["200"]]
    await stage.ask(ANA, "/forget all")
    await stage.ask(GROUP, "/forget all", user=ADMIN)
    assert await drawers() == [[], ["12"], [], ["200"]]


async def test_sub_agents_and_scheduled_runs_get_the_facts_and_instructions_of_their_place(stage):
    rooms = {f"telegram:{GROUP}": {"instructions": "Sign as Crew."}}
    configure(stage, {"instructions": "Production is shop.", "rooms": rooms})
    await stage.restart()
    places = {ANA: ANA, BEN: BEN, GROUP: ANA, OTHER_GROUP: ANA}
    for chat, user in places.items():
        await stage.ask(chat, f"/remember the locker is locker{abs(chat)}", user=user)
        await use(stage, chat, user, "schedule", action="add", prompt="look", cron="0 9 1 1 *")
    search = call("memory_search", query="locker")
    lead, helper = script(turn(search, call("task", prompt="look")), "ok"), script(search, "ok")
    stage.model.respond = lambda request: (helper if is_sub_agent(request) else lead)(request)

    for number, (chat, user) in enumerate(places.items(), 1):
        stage.model.requests.clear()
        await stage.ask(chat, "@chital_bot which locker?", user=user)
        await fire_schedules(stage, number)

        assert [is_sub_agent(request) for request in stage.model.requests] == [False, True, True, False] * 2
        for request in stage.model.requests:
            assert set(re.findall(r"locker(\d+)", request.text())) == {str(abs(chat))}
            assert "Production is shop." in request.text("system")
            assert ("Sign as Crew." in request.text("system")) == (chat == GROUP)
