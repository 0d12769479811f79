"""Random people say and store things in random rooms, and nothing is seen outside its scope."""

import json
import random
import re

import pytest

from agent_core.features.memory import recall
from tests.agent_core.agent.team import call, is_sub_agent, turn
from tests.agent_core.features.memory.learner import found, go_quiet, is_lesson, teach
from tests.stage import ADMIN, ANA, BEN, script

GROUPS = (-100, -200)


def owners(text):
    """Each fact carries the chat in which it was made."""
    return set(re.findall(r"owned([a-z]+?\d*)x", text))


def name(chat):
    return f"{'group' if chat < 0 else 'person'}{abs(chat)}"


@pytest.mark.parametrize(("seed", "fitting"), [(1, recall.MAX_TURN_FACTS), (2, 3)], ids=["all fit", "ranked"])
async def test_no_request_search_or_listing_holds_a_fact_of_another_scope(bot, monkeypatch, seed, fitting):
    monkeypatch.setattr(recall, "MAX_TURN_FACTS", fitting)
    chance, seen, kinds = random.Random(seed), set(), set()
    search = call("memory_search", query="locker")
    helper = script(turn(search, call("memory_search", query="")), "ok")

    for step in range(45):
        user = chance.choice((ADMIN, ANA, BEN))
        chat = chance.choice((user, user, *GROUPS))
        fact = f"locker owned{name(chat)}x{step}"
        text, steps = chance.choice(
            [
                (f"/remember {fact}", []),
                (f"/remember team: locker owned{'team' if user == ADMIN else 'nobody'}x{step}", []),
                (f"@chital_bot {fact}", [search]),
                ("@chital_bot note the locker", [call("memory_add", content=fact), search]),
                ("@chital_bot find the locker", [call("task", prompt="find the locker")]),
                (chance.choice(("/memory", "/memory locker", "/memory export", "/memory the locker")), []),
                (chance.choice(("/forget locker", f"/forget {chance.randint(1, 9)}", "/new")), []),
            ]
        )
        lead = script(*steps, "ok")
        teach(bot, found(f"learned {fact}"), lambda r, lead=lead: (helper if is_sub_agent(r) else lead)(r))
        bot.model.requests.clear()
        answer = await bot.ask(chat, text, user=user)
        await go_quiet(bot)

        exported = [file.data.decode() for file in bot.files(chat)]
        shown = owners(json.dumps([answer, exported, [request.body for request in bot.model.requests]]))
        assert shown <= {name(chat), "team"}, (step, text)
        seen |= shown
        kinds |= {(is_lesson(r), is_sub_agent(r)) for r in bot.model.requests if owners(r.text())}

    assert seen == {"team", *map(name, (ADMIN, ANA, BEN, *GROUPS))}
    assert len(kinds) == 3  # the lead agent, sub-agents and learning
