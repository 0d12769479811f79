"""Chatting at the prompt, on a real terminal."""

import asyncio
import contextlib

import pytest

from tests.fakes.model import Reply, ToolCall
from tests.screen import Screen
from tests.stage import last_said, script

CTRL_C, CTRL_D = "\x03", "\x04"


@pytest.fixture
async def screen(stage):
    stage.env |= {"TELEGRAM_BOT_TOKEN": "", "TERM": "xterm"}
    async with contextlib.aclosing(Screen()) as screen:
        yield screen


async def test_a_first_run_sets_up_and_then_chats(stage, screen):
    url = stage.env.pop("OPENAI_BASE_URL")
    del stage.env["CHITAL_MODEL"], stage.env["OPENAI_API_KEY"]
    stage.model.respond = lambda request: "**Hello** there\nand welcome"
    await screen.launch("run", cwd=stage.folder, env=stage.process_env())
    answers = {"Provider": "6", "URL": url, "API key": "", "Model": "1", "anyway?": "yes", "Telegram": ""}
    for prompt, keys in answers.items():
        await screen.answer(prompt, f"{keys}\n")

    await screen.sees(">")
    screen.type("hi\r")
    await screen.sees("\x1b[1mHello\x1b[0m there")
    await screen.sees("\nand welcome")
    await screen.press(CTRL_D)

    assert await screen.end() == 0, screen.screen


async def test_a_file_a_question_and_a_stop(stage, screen):
    (stage.folder / "my data.csv").write_text("a,b\n")
    plan = ToolCall("write_todos", {"todos": [{"content": "Ponder", "status": "in_progress"}]})

    def respond(request):
        if not last_said(request).endswith("Euros"):
            return ToolCall(
                "ask_clarification", {"question": "Which currency?", "options": ["Dollars", "Euros"]}
            )
        return plan if request.messages[-1]["role"] == "user" else Reply("never", delay=600)

    stage.model.respond = respond
    await screen.launch("chat", cwd=stage.folder, env=stage.process_env())
    await screen.sees(">")

    screen.type("/attach ~draft.txt\r")
    await screen.sees("There is no file at ~draft.txt")
    screen.type("/attach 'my data.csv'\r")
    await screen.sees("next message")
    screen.type("total this\r")
    await screen.sees("Euros")
    assert "uploads/my data.csv" in stage.model.requests[0].text("user")
    screen.type("2\r")
    await screen.sees("Ponder")
    await screen.press(CTRL_C)
    await screen.sees("Stopped.")
    await stage.settled()
    await screen.press(CTRL_C)

    assert await screen.end() == 0, screen.screen
    assert "Traceback" not in screen.screen


async def test_one_turn_that_is_interrupted_does_not_come_back(stage, screen):
    stage.model.respond = script(lambda request: asyncio.sleep(600))
    await screen.launch("chat", "a long job", cwd=stage.folder, env=stage.process_env())
    await stage.until(lambda: stage.model.requests)

    screen.type(CTRL_C)

    assert await screen.end() == 130
    assert stage.rows("SELECT outcome FROM runs") == [("stopped",)]
    assert "Traceback" not in screen.screen
