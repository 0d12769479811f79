import json

import pytest

from tests.fakes.model import ToolCall
from tests.stage import ANA, BEN, GROUP, script


@pytest.mark.usefixtures("needs_sandbox")
async def test_the_prompt_is_lean_and_each_request_begins_with_the_last(stage):
    stage.model.respond = script(ToolCall("memory_add", {"content": "Ana likes tea"}), "ok")
    await stage.start()
    mention = f"@{stage.telegram.username}"
    await stage.ask(GROUP, f"{mention} one", user=ANA)
    await stage.ask(GROUP, f"{mention} two", user=BEN)
    await stage.restart()
    await stage.ask(GROUP, f"{mention} three", user=ANA)

    first, *later = stage.model.requests
    assert len(later) == 5 and len(first.tools) == 11
    assert len(first.text("system")) + len(json.dumps(first.tools)) < 8_000
    for before, after in zip(stage.model.requests, later, strict=False):
        assert json.dumps(after.tools) == json.dumps(before.tools)
        assert json.dumps(after.messages[: len(before.messages)]) == json.dumps(before.messages)
