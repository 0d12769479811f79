"""The real process, killed between a conversation's end and what it would learn from it."""

from tests.agent_core.features.memory.learner import found, learned, lessons_of, make_quiet, stored, teach
from tests.fakes.model import ToolCall
from tests.stage import ANA, script


async def test_a_confirmed_fact_is_stored_already_and_learning_is_done_once_after_a_kill(stage):
    note = ToolCall("memory_add", {"content": "Staging is called birch"})
    teach(stage, found("Ana likes tea"), script(note, "I will remember."))
    stage.spawn(CHITAL_SANDBOX="none")
    stage.telegram.say(ANA, "remember that staging is called birch. I like tea")
    await stage.sees(ANA, "I will remember.")

    assert await stage.kill() == -9
    assert (stored(stage), lessons_of(stage)) == (["Staging is called birch"], [])
    make_quiet(stage)
    await stage.start()
    await learned(stage)
    await stage.restart()
    await stage.ask(ANA, "/new")
    teach(stage, found())
    await stage.ask(ANA, "hello")

    assert stored(stage) == ["Staging is called birch", "Ana likes tea"]
    assert all(fact in stage.model.requests[-1].text() for fact in stored(stage))
    assert len(lessons_of(stage)) == 1
    assert "Traceback" not in stage.log
