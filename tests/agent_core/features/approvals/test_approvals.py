"""A call that needs approval: who may give it, and that it then runs exactly once."""

import json

import pytest

from tests.agent_core.agent.team import asked_by, call, hello_works, task, team, turn
from tests.fakes import mcp_server
from tests.fakes.model import Reply
from tests.staff import OLGA, OMAR, VERA, appoint, presses, rules, says
from tests.stage import ADMIN, ANA, BEN, GROUP, last_said, results, script

TOO_LONG = Reply("The maximum context length is exceeded", status=400)
WRITE = call("write_file", path="log.txt", content="once\n", append=True)


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


def written(stage):
    return "".join(file.read_text() for file in stage.home.glob("conversations/*/workspace/log.txt"))


def report(request):
    return f"Result: {results(request)[-1]}"


async def request(stage, *, user=ANA, chat=GROUP, **rule):
    """Returns the card."""
    rules(stage, {"tool": "write_file", "effect": "ask", **rule})
    await stage.start()
    await appoint(stage)
    stage.model.respond = script(WRITE, report)
    await says(stage, user, "write it", chat if chat != user else None)
    return await stage.sees(chat, "Approval #1")


async def test_a_member_cannot_approve_and_after_a_restart_an_operator_can_once(stage):
    card = await request(stage)
    assert json.dumps({"path": "log.txt", "content": "once\n", "append": True}) in card.text
    assert f"(telegram:{ANA}) asks to run write_file" in card.text
    for user in (BEN, ANA, VERA):
        assert "you may not decide #1" in await presses(stage, user, card)
    assert not written(stage)

    await stage.stop()
    stage.telegram.press(card, "Approve", user=OLGA)
    stage.telegram.press(card, "Approve", user=OLGA)
    await stage.start()
    await stage.sees(GROUP, "Result: Wrote")
    await stage.settled()

    assert written(stage) == "once\n"
    assert not card.keyboard
    assert "#1 is no longer open" in await says(stage, OMAR, "/approve 1", GROUP)
    [(olga,)] = stage.rows(f"SELECT person_id FROM accounts WHERE user_id = '{OLGA}'")
    trail = "SELECT action, outcome, CAST(approvers AS TEXT) FROM audit WHERE position = 2 ORDER BY id"
    assert stage.rows(trail) == [
        ("write_file", "asked", "[]"),
        ("approve", "approved", "[]"),
        ("write_file", "started", f"[{olga}]"),
        ("write_file", "done", "[]"),
    ]
    assert stage.rows("SELECT arguments FROM audit WHERE outcome = 'refused'") == [("#1",)] * 4


async def test_two_approvers_who_press_at_the_same_moment_run_it_once(stage):
    card = await request(stage, approvals=1)
    for user in (OLGA, OMAR, ADMIN):
        stage.telegram.press(card, "Approve", user=user)
    await stage.settled()

    assert written(stage) == "once\n"
    assert sum("is approved by" in text for text in stage.texts(GROUP)) == 1


async def test_approvers_are_counted_by_person_and_the_asker_is_not_one(stage):
    rules(stage, {"tool": "write_file", "approvals": 2}, people={"omar": [f"telegram:{OMAR}", "telegram:23"]})
    await stage.start()
    await appoint(stage)
    stage.model.respond = script(WRITE, report)
    await says(stage, OLGA, "write it", GROUP)
    card = await stage.sees(GROUP, "2 of these must approve")

    assert "your own request" in await presses(stage, OLGA, card)
    assert "It needs 1 more" in await presses(stage, OMAR, card)
    assert "counted already" in await presses(stage, 23, card)
    await says(stage, ADMIN, f"/role {OMAR} member")
    assert "It needs 1 more" in await says(stage, ADMIN, "/approve", GROUP)
    assert not written(stage)

    await appoint(stage, {OMAR: "operator"})
    assert "Result: Wrote" in await presses(stage, 23, card)


async def test_with_no_approvers_demanded_the_asker_alone_confirms(stage):
    card = await request(stage, approvals=0)
    assert "only the person who asked" in await presses(stage, OLGA, card)
    assert "Result: Wrote" in await presses(stage, ANA, card)


async def test_a_denial_reaches_the_model_which_cannot_ask_again(stage):
    card = await request(stage)
    stage.model.respond = script(WRITE, WRITE, report)
    answer = await presses(stage, OLGA, card, "Deny")

    assert "#1 is denied" in answer
    assert "Result: Not run: an approver denied it" in answer
    assert "Approval #2" not in answer
    assert not written(stage)


async def test_an_unanswered_request_expires_as_a_denial(stage):
    card = await request(stage)
    stage.rows("UPDATE approvals SET expires_at = 1")
    assert "no longer open" in await presses(stage, OLGA, card)
    await stage.restart()
    await stage.sees(GROUP, "Result: Not run: nobody approved it in time")

    assert await stage.sees(GROUP, "#1 has expired")
    assert not written(stage)
    assert not card.keyboard


async def test_a_grant_does_not_outlast_a_long_outage(stage):
    await request(stage)
    await stage.stop()
    stage.rows("UPDATE approvals SET state = 'granted', expires_at = 1")
    stage.rows("UPDATE runs SET state = 'queued'")
    await stage.start()

    assert await stage.sees(GROUP, "approved, but too long ago")
    assert not written(stage)


async def test_a_grant_is_for_one_call_and_no_repeat_of_it(stage):
    card = await request(stage)
    stage.model.respond = script(WRITE, WRITE, report)
    assert "Approval #2" in await presses(stage, OLGA, card)
    # He may have meant the first.
    assert "Choose one with /approve ID" in await says(stage, OMAR, "/approve", GROUP)
    assert written(stage) == "once\n"


async def test_a_grant_is_void_if_its_approver_loses_the_role_before_it_is_used(stage):
    card = await request(stage)
    await stage.stop()
    stage.telegram.press(card, "Approve", user=OLGA)
    stage.telegram.say(ADMIN, f"/role {OLGA} none")
    await stage.start()
    assert await stage.sees(GROUP, "Approval #2")
    assert not written(stage)


async def test_a_rule_made_stricter_meanwhile_asks_afresh(stage):
    card = await request(stage)
    rules(stage, {"tool": "write_file", "approvals": 2})
    await stage.restart()
    assert "2 of these must approve" in await presses(stage, OLGA, card)
    assert not written(stage)


async def test_a_waiting_run_holds_no_slot_and_the_room_goes_on_talking(stage):
    stage.env["CHITAL_MAX_RUNS"] = "1"
    card = await request(stage)
    stage.model.respond = lambda request: f"heard {last_said(request).split()[0]}"
    assert await says(stage, ANA, "meanwhile", GROUP) == "heard meanwhile"
    assert "Approval #1 waits" in stage.model.requests[-1].text("user")
    assert "waiting for approval" in await says(stage, BEN, "/status", GROUP)

    stage.model.respond = script(WRITE, report)
    assert "Result: Wrote" in await presses(stage, OLGA, card)
    spoken = stage.model.requests[-1].text("user")
    assert spoken.index("meanwhile") < spoken.index("write it")
    stage.model.respond = lambda request: "still fine"
    assert await says(stage, BEN, "and now", GROUP) == "still fine"


async def test_a_cut_within_a_waiting_run_hides_nothing_of_the_next(stage):
    rules(stage, {"tool": "write_file", "effect": "ask"})
    await stage.start()
    steps = iter(
        [*(turn(call("memory_search", query=str(n)), text=f"{n} " * 4000) for n in range(4)), TOO_LONG]
    )
    stage.model.respond = lambda request: next(steps, WRITE) if request.tools else "A summary."
    await says(stage, ANA, "write it", GROUP)
    await stage.sees(GROUP, "Approval #1")
    assert "A summary." in stage.model.requests[-1].text("user")

    stage.model.respond = lambda request: "fine"
    await says(stage, BEN, "first words", GROUP)
    await says(stage, BEN, "second words", GROUP)
    assert "first words" in stage.model.requests[-1].text("user")


@pytest.mark.parametrize("how", ["stop", "revoke"])
async def test_a_waiting_run_can_be_stopped_and_its_card_goes_with_it(stage, how):
    card = await request(stage)
    await (says(stage, ANA, "/stop", GROUP) if how == "stop" else says(stage, ADMIN, f"/role {ANA} none"))
    await stage.settled()

    assert not card.keyboard
    assert "Stopped." in stage.texts(GROUP)
    assert "no longer open" in await says(stage, OLGA, "/approve 1", GROUP)
    assert not written(stage)
    await hello_works(stage, BEN)


@pytest.mark.parametrize(
    ("change", "reason"), [("/freeze on", "frozen"), (f"/role {ANA} viewer", "viewer's")]
)
async def test_an_approval_gives_no_right_that_the_asker_has_lost(stage, change, reason):
    card = await request(stage)
    await says(stage, ADMIN, change)
    assert reason in await presses(stage, OLGA, card)
    assert not written(stage)


async def test_a_request_made_in_private_is_taken_to_the_approvers(stage):
    await stage.start()
    await says(stage, ADMIN, f"/role {OLGA} operator")
    await says(stage, OLGA, "/whoami")
    await stage.stop()
    own = await request(stage, chat=ANA)
    copy = await stage.sees(OLGA, "Approval #1")
    assert "Nothing is waiting" in await says(stage, BEN, "/approve")
    assert "you may not decide" in await says(stage, BEN, "/deny 1")

    assert "is approved by" in await presses(stage, OLGA, copy, chat=OLGA)
    assert await stage.sees(ANA, "Result: Wrote")
    assert not own.keyboard
    assert not any("Result" in text for text in stage.texts(OLGA))


async def test_the_card_says_at_once_if_nobody_can_approve(stage):
    card = await request(stage, approvals=4)
    assert "Nobody can approve this yet. Approvals needed: 4. People who may approve: 3." in card.text


async def test_a_sub_agent_waits_without_cutting_off_its_neighbours(stage):
    rules(stage, {"tool": "write_file", "effect": "ask"})
    await stage.start()
    lead = [turn(task("writer"), task("free"), task("after", "writer")), "All done"]
    stage.model.respond = team(lead, writer=[WRITE, "written"])
    await says(stage, ANA, "go", GROUP)
    card = await stage.sees(GROUP, "Approval #1")
    assert (len(asked_by(stage, "free")), asked_by(stage, "after")) == (1, [])

    assert "All done" in await presses(stage, ADMIN, card)
    assert [len(asked_by(stage, job)) for job in ("writer", "free", "after")] == [2, 1, 1]
    assert written(stage) == "once\n"


async def test_the_card_of_a_sub_agent_goes_when_its_task_ends_some_other_way(stage):
    rules(stage, {"tool": "write_file", "effect": "ask"})
    await stage.start()
    stage.model.respond = team([task("writer"), WRITE, "All done"], writer=[WRITE, "written"])
    await says(stage, ANA, "go", GROUP)
    orphan = await stage.sees(GROUP, "Approval #1")
    rules(stage, {"tool": "write_file", "effect": "ask"}, {"tool": "task", "effect": "deny"})
    stage.rows("UPDATE runs SET state = 'queued' WHERE state = 'waiting'")
    await stage.restart()

    assert "All done" in await presses(stage, ADMIN, await stage.sees(GROUP, "Approval #2"))
    assert (written(stage), orphan.keyboard) == ("once\n", [])


async def test_an_approver_can_allow_a_server_for_the_rest_of_that_run(stage):
    remote = mcp_server.Remote("http", None)
    await remote.start()
    try:
        rules(stage, mcpServers={"ops": {"url": remote.url}})
        await stage.start()
        await stage.until(lambda: list(stage.home.glob("mcp/*.json")))
        stage.model.respond = script(
            turn(call("ops__echo", n=1), call("ops__echo", n=2)), call("ops__fail"), "Done"
        )
        await says(stage, ANA, "go", GROUP)
        first, second = [await stage.sees(GROUP, f"Approval #{number}") for number in (1, 2)]
        assert remote.calls == []

        assert "Done" in await presses(stage, ADMIN, first, "Allow this server for the run")
        assert remote.calls == ["echo", "echo", "fail"]
        assert not second.keyboard
        assert "Approval #3" in await says(stage, ANA, "again", GROUP)
    finally:
        await stage.stop()
        await remote.stop()
