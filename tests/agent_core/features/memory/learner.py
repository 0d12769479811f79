"""A scripted memory model, and time that passes by moving the stored due times."""

import json

from agent_core.common.signals import Rescheduled


def is_lesson(request):
    return request.text("system").startswith("You keep an assistant's long-term memory")


def lessons_of(stage):
    """What each learning request held: "known" and "messages"."""
    return [json.loads(request.text("user")) for request in stage.model.requests if is_lesson(request)]


def found(*facts):
    """The memory model's answer. A fact is its text, or a dict."""
    return json.dumps({"facts": [{"text": fact} if isinstance(fact, str) else fact for fact in facts]})


def teach(stage, learner, lead="ok"):
    """Each is an answer, or a function of the request."""

    def respond(request):
        answer = learner if is_lesson(request) else lead
        return answer(request) if callable(answer) else answer

    stage.model.respond = respond


def change(stage, statement):
    stage.rows(statement)


def make_quiet(stage):
    change(stage, "UPDATE conversations SET learn_at = 1 WHERE learn_at IS NOT NULL")


async def learned(stage):
    await stage.until(lambda: not stage.rows("SELECT 1 FROM conversations WHERE learn_at IS NOT NULL"))


async def go_quiet(stage):
    make_quiet(stage)
    await learned(stage)


def stored(stage):
    return [content for (content,) in stage.rows("SELECT content FROM facts ORDER BY id")]


async def fire_schedules(stage, *ids):
    change(stage, f"UPDATE schedules SET asked_now = true WHERE id IN ({', '.join(map(str, ids))})")
    stage.app.db.signals.send(Rescheduled())
    await stage.until(lambda: not stage.rows("SELECT 1 FROM schedules WHERE asked_now"))
    await stage.settled()
