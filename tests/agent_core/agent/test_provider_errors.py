import itertools
import json

import pytest

from agent_core.agent import model_request
from agent_core.common.redaction import REDACTED_TEXT
from agent_core.llm import pool
from tests.fakes.model import MODEL_NAME, Reply, ToolCall
from tests.stage import ANA, API_KEY, last_said, results, script


@pytest.fixture(autouse=True)
async def started(stage, monkeypatch):
    monkeypatch.setattr(pool, "RETRY_DELAYS_SECONDS", (0.01, 0.01, 3600))  # three tries, then it gives up
    await stage.start(CHITAL_SANDBOX="none")


async def configure(stage, yaml, **env):
    (stage.folder / "config.yaml").write_text(yaml)
    await stage.restart(**env)


def calling(request):
    return [turn for turn in request.messages if turn.get("tool_calls")]


def ever_shown(stage):
    """Drafts and progress too."""
    return str([call.params for call in stage.telegram.calls])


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
    monkeypatch.setattr(model_request, "MIN_RETRY_WINDOW_SECONDS", 0)
    await stage.restart(CHITAL_MODEL_TOTAL_TIMEOUT="0.05")
    stage.model.respond = script(Reply("late", delay=300))

    assert "took too long" in await stage.ask(ANA, "work")


async def test_an_error_is_stored_short_whole_and_without_the_key(stage):
    stage.model.respond = script(Reply(f"Bad key {API_KEY} \ud83d " + "<p>page</p>" * 5000, status=401))

    assert "rejected our key" in await stage.ask(ANA, "work")
    [(stored,)] = stage.rows("SELECT text FROM outbox")
    assert API_KEY not in stored and len(stored) < 1000


async def test_a_history_that_is_too_long_is_summarised(stage):
    for number in range(4):
        await stage.ask(ANA, f"turn {number} " + "words " * 300)
    too_long = Reply("maximum context length exceeded", status=400)
    stage.model.respond = lambda request: too_long if request.tools and "turn 0" in request.text() else "fits"

    assert [await stage.ask(ANA, text) for text in ("more", "again")] == ["fits", "fits"]
    assert [request.status for request in stage.model.requests[4:] if request.tools] == [400, 200, 200]
    [summarising] = [request for request in stage.model.requests if not request.tools]
    assert "turn 0" in summarising.text()


@pytest.mark.parametrize("error", ["maximum context length exceeded", "Unsuitable content"])
async def test_bad_requests_do_not_cost_the_history(stage, error):
    def respond(request):
        if "bad!" in request.text():
            return Reply(error, status=400)
        return "ok" if request.tools or "My name is Ana" not in request.text() else "Said: My name is Ana"

    stage.model.respond = respond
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

    notice, answer = (await stage.ask(ANA, "two")).splitlines()
    assert "refused our earlier conversation" in notice and answer == "two"
    assert await stage.ask(ANA, "three") == "three"
    assert stage.model.requests[-1].text("assistant") == "two"


async def test_a_summary_that_the_provider_refuses_is_reported(stage):
    for number in range(4):
        await stage.ask(ANA, f"turn {number} " + "words " * 300 + f"end{number}")

    def respond(request):
        if not request.tools:
            return Reply("Unsuitable content", status=400)
        return Reply("maximum context length exceeded", status=400) if "end0" in request.text() else "fits"

    stage.model.respond = respond
    answer = await stage.ask(ANA, "more")
    assert "refused to summarise" in answer and answer.endswith("fits")


async def test_a_model_that_never_finishes_is_paused_and_its_work_is_kept(stage):
    await stage.restart(CHITAL_MAX_STEPS="3")
    stage.model.respond = lambda request: ToolCall("memory_search", {"query": f"more {request.size}"})
    assert "3 steps" in await stage.ask(ANA, "work")

    stage.model.respond = script("done")
    assert await stage.ask(ANA, "continue") == "done"
    assert len(results(stage.model.requests[-1])) == 3


async def test_reasoning_and_signatures_go_back_after_a_restart_and_a_switch(stage):
    stage.model.respond = script(ToolCall("memory_search", {"query": "unsigned"}), "Earlier.")
    await stage.ask(ANA, "before the switch")
    held = []

    def signature(turn):
        return turn["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")

    def respond(request):
        _, *own = calling(request)
        if not all(turn.get("reasoning_content") for turn in request.messages if turn["role"] == "assistant"):
            return Reply("The reasoning_content in the thinking mode must be passed back", status=400)
        if not all(map(signature, calling(request))):
            return Reply("Function call is missing a thought_signature", status=400)
        if len(own) == 2 and not held:
            held.append(request)
            return Reply(delay=300)
        call = ToolCall("memory_search", {"query": f"q{len(own)}"}, signature=f"sig{len(own)}")
        return Reply(tool_calls=[call], reasoning=f" musing {len(own)}\n") if len(own) < 3 else "Done."

    stage.model.respond = respond
    stage.telegram.say(ANA, "work")
    await stage.until(lambda: held)
    await stage.restart()
    await stage.sees(ANA, "Done.")
    await stage.settled()
    returned = [
        (turn["reasoning_content"], signature(turn)) for turn in calling(stage.model.requests[-1])[1:]
    ]
    assert returned == [(f" musing {number}\n", f"sig{number}") for number in range(3)]
    assert "Done" in ever_shown(stage) and "musing" not in ever_shown(stage)

    rejected = Reply("Extra inputs are not permitted: reasoning_content, extra_content", status=400)
    stage.model.respond = lambda request: rejected if "_content" in str(request.body) else "Plain."
    assert await stage.ask(ANA, "and now?") == "Plain."
    assert len(calling(stage.model.requests[-1])) == 4


async def test_an_unknown_models_error_lists_those_that_exist(stage):
    stage.model.models = ["other-thing", "fake-model-2"]
    stage.model.respond = script(Reply("The model does not exist", status=404))
    assert "fake-model-2, other-thing" in await stage.ask(ANA, "hi")


async def test_an_answer_that_a_filter_ended_says_so(stage):
    stage.model.respond = script(Reply("The first half", finish="content_filter"))
    answer = await stage.ask(ANA, "hi")
    assert answer.startswith("The first half") and "ended this answer early (content_filter)" in answer


async def test_secrets_in_arguments_are_hidden_by_value_and_the_call_stays_valid(stage):
    digits, quoted = "4815162342", 'made"up\\secret'
    await stage.restart(BANK_TOKEN=digits, SHOP_PASSWORD=quoted)
    stage.model.respond = script(ToolCall("memory_search", {"query": quoted, "pin": int(digits)}), "Done.")

    assert await stage.ask(ANA, "work") == "Done."

    [turn] = calling(stage.model.requests[-1])
    assert json.loads(turn["tool_calls"][0]["function"]["arguments"]) == {
        "query": REDACTED_TEXT,
        "pin": REDACTED_TEXT,
    }
    assert results(stage.model.requests[-1]) == ["Nothing found."]


async def test_thinking_reaches_neither_the_chat_nor_the_history(stage):
    stage.model.respond = script(
        Reply("<think>musing</think>Done\n```\n<think>\n```", chunk_chars=3, chunk_delay=0.01)
    )
    assert (await stage.ask(ANA, "work")).split() == ["Done", "<think>"]
    stage.model.respond = script("<thinking>musing without end")
    assert "gave no answer" in await stage.ask(ANA, "more")
    assert "musing" not in ever_shown(stage) + stage.model.requests[-1].text()


async def test_broken_calls_never_run_and_the_model_is_told_why(stage):
    stage.model.respond = script(
        ToolCall("memory_add", '{"content": "half'),
        ToolCall("memory_add", '{"content":"a"}{"content":"a"}'),
        ToolCall(None, {"content": "nameless"}),
        "Sorry.",
    )
    assert await stage.ask(ANA, "work") == "Sorry."

    cut, doubled, nameless = results(request := stage.model.requests[-1])
    assert "cut off" in cut and "exactly one" in doubled and "unnamed" in nameless
    assert [turn["tool_calls"][0]["function"]["arguments"] for turn in calling(request)[:2]] == ["{}", "{}"]
    assert not stage.rows("SELECT 1 FROM facts")


async def test_an_odd_stream_works_and_its_usage_is_estimated(stage):
    pieces = [{"name": "memory_add", "arguments": '{"content": "Likes'}, {"arguments": ' tea"}'}]
    chunks = [
        {"choices": [{"delta": {"tool_calls": [{"function": piece}]}}], "usage": None} for piece in pieces
    ]
    stage.model.respond = script(Reply(raw=[{"choices": []}, *chunks, b"data: [DONE]\n\n"]), "Noted.")

    assert "Noted." in await stage.ask(ANA, "work")
    assert stage.rows("SELECT content FROM facts") == [("Likes tea",)]
    assert stage.rows("SELECT estimated, input_tokens > 100 FROM usage ORDER BY id") == [(1, 1), (0, 1)]


async def test_the_order_is_strict_with_a_memory_a_summary_and_a_follow_up(stage):
    stage.model.respond = script(ToolCall("memory_add", {"content": "Likes tea"}), "Noted.")
    await stage.ask(ANA, "Remember my drink. " + "words " * 300)
    stage.model.respond = script("The gist.")
    await stage.ask(ANA, "/compact")
    stage.model.respond = script(
        Reply(tool_calls=[ToolCall("memory_search", {"query": "x"})], delay=0.3), "ok"
    )
    known = len(stage.model.requests)
    stage.telegram.say(ANA, "Which tea?")
    await stage.until(lambda: stage.model.requests[known:])
    await stage.ask(ANA, "And how hot?")

    for words in ("The gist.", "how hot", "Likes tea"):
        assert words in stage.model.requests[-1].text("user")
    for request in stage.model.requests:
        roles = [turn["role"] for turn in request.messages]
        assert roles[:2] == ["system", "user"] and roles.count("system") == 1
        assert ("user", "user") not in itertools.pairwise(roles)


async def test_a_fallback_takes_over_in_mid_task_without_repeating_a_tool(stage):
    await configure(stage, f"models: [{{name: {MODEL_NAME}, fallbacks: [spare]}}, {{name: spare}}]")
    stage.model.respond = script(
        ToolCall("memory_add", {"content": "Likes tea"}),
        lambda request: "Whole." if request.body["model"] == "spare" else Reply("Half", break_off=True),
    )
    answer = await stage.ask(ANA, "work")

    assert answer.count("Whole.") == 1 and "Half" not in answer
    assert len(results(stage.model.requests[-1])) == 1
    assert stage.rows("SELECT model FROM usage ORDER BY id") == [(MODEL_NAME,)] * 4 + [("spare",)]
