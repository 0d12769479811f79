"""A question's options, as buttons."""

import pytest

from tests.fakes.model import ToolCall
from tests.stage import ANA, BEN, GROUP, STRANGER, last_said, results


@pytest.fixture(autouse=True)
def no_sandbox(stage):
    stage.env["CHITAL_SANDBOX"] = "none"


async def question(stage, *options, chat=ANA, text="Which one?", **how):
    """Have the model ask Ana, and return the message that holds the buttons."""
    stage.model.respond = lambda _: ToolCall("ask_clarification", {"question": text, "options": options})
    await stage.ask(chat, "@chital_bot do it", user=ANA, **how)
    stage.model.respond = lambda _: "done"
    stage.model.requests.clear()
    return await stage.sees(chat, text)


def answers(stage):
    return [last_said(request).splitlines()[-1] for request in stage.model.requests]


async def test_a_button_works_after_a_restart_and_only_once(stage):
    await stage.start()
    asked = await question(stage, "Euros", "Dollars")
    await stage.stop()
    stage.telegram.press(asked, "Euros")
    stage.telegram.inject("callback_query", stage.telegram.pending[-1]["callback_query"])
    stage.telegram.press(asked, "Dollars")
    await stage.start()
    await stage.settled()

    assert answers(stage) == ["Euros"]
    assert stage.texts(ANA) == ["Which one?", "✓ Euros", "That button has been used, or has expired.", "done"]
    assert not asked.keyboard


async def test_only_the_person_who_was_asked_can_answer(stage):
    await stage.start()
    asked = await question(stage, "Euros", "Dollars", chat=GROUP)
    for user, label in ((STRANGER, "Dollars"), (BEN, "Dollars"), (ANA, "Euros")):
        stage.telegram.press(asked, label, user=user)
        await stage.settled()

    assert answers(stage) == ["Euros"]
    assert "not set up to work with you" in stage.texts(GROUP)[1]
    assert "for somebody else" in stage.texts(GROUP)[2]


async def test_an_option_is_neither_a_command_nor_markdown(stage):
    await stage.start()
    await stage.ask(ANA, "/remember I like tea")
    for option in ("/forget all", "**all** of [it](http://example.com)"):
        stage.telegram.press(await question(stage, option), option)
        await stage.settled()

        assert answers(stage) == [option]
        assert f"✓ {option}" in stage.texts(ANA)
    assert "I like tea" in await stage.ask(ANA, "/memory")


async def test_the_model_is_told_which_question_a_button_answers(stage):
    await stage.start()
    older = await question(stage, "Yes", "No", text="Delete the drafts?")
    await question(stage, "Yes", "No", text="Delete the originals?")
    stage.telegram.press(older, "Yes")
    await stage.settled()

    assert last_said(stage.model.requests[0]).endswith("> Delete the drafts?\nYes")


async def test_a_fresh_conversation_takes_no_answer_to_an_earlier_one(stage):
    await stage.start()
    asked = await question(stage, "Yes", "No")
    await stage.ask(ANA, "/new")
    stage.telegram.press(asked, "Yes")
    await stage.settled()

    assert not stage.model.requests
    assert "has expired" in stage.texts(ANA)[-1]


async def test_the_answer_goes_to_the_questions_topic_even_if_the_click_names_none(stage):
    topic = stage.telegram.open_topic(GROUP, user=ANA)
    await stage.start()
    asked = await question(stage, "Yes", chat=GROUP, topic=topic)
    stage.telegram.press(asked, "Yes", user=ANA)
    del stage.telegram.pending[-1]["callback_query"]["message"]["is_topic_message"]
    await stage.settled()

    assert (await stage.sees(GROUP, "done")).topic == topic


async def test_options_may_be_numbers_and_repeats_are_dropped(stage):
    await stage.start()
    stage.model.respond = lambda request: (
        results(request)[0]
        if results(request)
        else ToolCall("ask_clarification", {"question": "Year?", "options": [2025, " 2025", "", 2026]})
    )

    assert await stage.ask(ANA, "report") == "Year?"
    assert [row[0]["text"] for row in stage.telegram.visible(ANA)[0].keyboard] == ["2025", "2026"]


@pytest.mark.parametrize("arguments", [{"question": " \n"}, {"question": "Which?", "options": ["x" * 201]}])
async def test_a_question_that_cannot_be_shown_goes_back_to_the_model(stage, arguments):
    stage.model.respond = lambda request: (
        "In other words?" if results(request) else ToolCall("ask_clarification", arguments)
    )
    await stage.start()

    assert await stage.ask(ANA, "do it") == "In other words?"
