import pytest

from agent_core.agent import asking, graph
from agent_core.models import chat
from agent_core.runs import transcript
from tests.fakes.model import Reply, ToolCall
from tests.stage import ANA, API_KEY, last_said, results, script


@pytest.fixture(autouse=True)
async def started(stage, monkeypatch):
    monkeypatch.setattr(asking, "RETRY_SECONDS", (0.01, 0.01))
    await stage.start(CHITAL_SANDBOX="none")


async def test_each_error_is_told_and_the_next_message_works(stage):
    for reply, words, attempts in [
        (Reply("Incorrect API key", status=401), "rejected our key", 1),
        (Reply("insufficient_quota", status=429), "out of credit", 1),
        (Reply("No such model", status=404), "does not know", 1),
        (Reply("Unsuitable content", status=400), "refused this request", 1),
        (Reply("Slow down", status=429), "could not get an answer", 3),
        (Reply("Overloaded", status=503), "could not get an answer", 3),
        (Reply("Half an ans", break_off=True), "could not get an answer", 3),
        (Reply(""), "gave no answer", 2),
    ]:
        stage.model.respond = script(reply)
        stage.model.requests.clear()
        assert words in await stage.ask(ANA, "work")
        assert len(stage.model.requests) == attempts

        stage.model.respond = script("hi")
        assert await stage.ask(ANA, "hello") == "hi"


async def test_passing_faults_are_waited_out_and_only_the_whole_answer_stays(stage):
    replies = iter([Reply("Busy", status=500), Reply("Half an ans", break_off=True), "Whole."])
    stage.model.respond = lambda _: next(replies)

    assert await stage.ask(ANA, "work") == "Whole."


async def test_a_reply_that_never_ends_is_given_up(stage, monkeypatch):
    monkeypatch.setattr(chat, "TOTAL_SECONDS", 0.05)
    stage.model.respond = script(Reply("late", delay=300))

    assert "took too long" in await stage.ask(ANA, "work")


async def test_an_error_is_stored_short_whole_and_without_the_key(stage):
    stage.model.respond = script(Reply(f"Bad key {API_KEY} \ud83d " + "<p>page</p>" * 5000, status=401))

    assert "rejected our key" in await stage.ask(ANA, "work")
    [(stored,)] = stage.rows("SELECT text FROM outbox")
    assert API_KEY not in stored and len(stored) < 1000


async def test_a_history_that_is_too_long_loses_its_oldest_turns(stage):
    for number in range(4):
        await stage.ask(ANA, f"turn {number}")
    too_long = Reply("maximum context length exceeded", status=400)
    stage.model.respond = lambda request: too_long if "turn 0" in request.text() else "fits"

    assert [await stage.ask(ANA, text) for text in ("more", "again")] == ["fits", "fits"]
    assert [request.status for request in stage.model.requests[4:]] == [400, 200, 200]
    assert "turn 3" in stage.model.requests[-1].text()


@pytest.mark.parametrize("error", ["maximum context length exceeded", "Unsuitable content"])
async def test_bad_requests_do_not_cost_the_history(stage, error):
    stage.model.respond = lambda request: Reply(error, status=400) if "bad!" in request.text() else "ok"
    await stage.ask(ANA, "My name is Ana")
    for _ in range(2):
        assert error in await stage.ask(ANA, "bad!")

    assert await stage.ask(ANA, "hello") == "ok"
    assert "My name is Ana" in stage.model.requests[-1].text()


async def test_a_history_that_the_provider_comes_to_refuse_is_left_behind(stage):
    refusal = Reply("Unsuitable content", status=400)
    stage.model.respond = lambda request: (
        refusal if "taboo" in request.text("assistant") else last_said(request).split()[-1]
    )
    await stage.ask(ANA, "taboo")
    assert "refused" in await stage.ask(ANA, "one")

    assert [await stage.ask(ANA, text) for text in ("two", "three")] == ["two", "three"]
    assert stage.model.requests[-1].text("assistant") == "two"


async def test_a_model_that_never_finishes_is_paused_and_its_work_is_kept(stage, monkeypatch):
    monkeypatch.setattr(graph, "MOST_STEPS", 3)
    monkeypatch.setattr(transcript, "HISTORY_CHARS", 100)
    await stage.ask(ANA, "long ago")
    stage.model.respond = script(ToolCall("memory_search", {"query": "more"}))
    assert "3 steps" in await stage.ask(ANA, "work")

    stage.model.respond = script("done")
    assert await stage.ask(ANA, "continue") == "done"
    request = stage.model.requests[-1]
    assert len(results(request)) == 3 and "long ago" not in request.text()
