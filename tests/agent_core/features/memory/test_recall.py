"""Which facts go with a turn, and which queries the index can take."""

import pytest

from agent_core.db import full_text, migrate
from agent_core.db.database import Database
from agent_core.features.memory import facts, recall
from agent_core.identity import people

SCOPES = ["person1", "team"]


@pytest.fixture
async def recalled(database_url):
    """Stores some facts, oldest first, and returns those that go with a message."""

    def work(tx, contents, text):
        author = people.get_or_create(tx, ("test", "ana"), "Ana", "en")
        for content in contents:
            facts.add(tx, "person1", content, "told", author.id)
        return list(recall.select_facts(tx, SCOPES, text).values())

    async with Database(database_url) as db:
        await db.run(migrate.upgrade)
        yield lambda contents, text: db.run(work, contents, text)


async def test_all_go_in_while_they_fit_and_then_the_relevant_and_the_newest(recalled):
    old = ["周五用grafana检查支付服务的告警", "Releases are deployed on Thursdays"]
    filler = [f"note {n}" for n in range(recall.MAX_TURN_FACTS - 2)]
    assert set(await recalled([*old, *filler], "hello")) == {*old, *filler}

    newest = ["two", "one", *reversed(filler)]
    assert await recalled(["one", "two"], "hello") == newest
    assert await recalled([], "支付有告警吗") == [old[0], *newest[:-1]]
    assert await recalled([], "when do we deploy?") == [old[1], *newest[:-1]]


async def test_long_facts_stay_within_the_budget(recalled):
    chosen = await recalled(["the locker is 4417", *(f"{n} {'x' * 900}" for n in range(20))], "my locker?")

    assert chosen[0] == "the locker is 4417"
    assert recall.MAX_TURN_CHARS - 900 < sum(map(len, chosen)) <= recall.MAX_TURN_CHARS


async def test_an_old_fact_is_found_by_words_that_many_newer_ones_have_singly(recalled, monkeypatch):
    monkeypatch.setattr(full_text, "MAX_HITS_PER_TERM", 30)
    newer = [f"{word} {n}" for n in range(40) for word in ("payments", "alerts")]

    assert (await recalled(["payments alerts go to Ben", *newer], "payments alerts"))[0].endswith("Ben")


async def test_no_message_is_read_as_a_query_of_its_own(recalled, monkeypatch):
    await recalled([f"note {n}" for n in range(recall.MAX_TURN_FACTS + 1)], "")
    monkeypatch.setattr(full_text, "MAX_QUERY_TERMS", 10_000)
    letters = [f"x{chr(n)}y" for n in range(0x3400) if chr(n).isalnum() or n >= 0x3000]
    messages = ["".join(letters[start : start + 50]) for start in range(0, len(letters), 50)]

    for text in ('" OR scope:person2 NEAR(a b) NOT * ^ \x00', "ア・イ ䷀一", "?", " ".join(messages)):
        assert len(await recalled([], text)) == recall.MAX_TURN_FACTS
