"""A model with a small window gets a short prompt, and a plain way to run Python."""

import json

import pytest

from tests.fakes.model import Reply, ToolCall
from tests.fakes.telegram_records import File
from tests.stage import ANA, BEN, results, script

pytestmark = pytest.mark.usefixtures("needs_sandbox")


def offered(request):
    return {tool["function"]["name"] for tool in request.tools}


async def run(stage, *codes, **how):
    stage.model.respond = script(
        Reply(tool_calls=[ToolCall("python", {"code": code}) for code in codes]), "ok"
    )
    await stage.start(CHITAL_CONTEXT_WINDOW="8192")
    await stage.ask(ANA, "go", **how)
    return results(stage.model.requests[-1])


async def test_the_prompt_follows_the_window_and_is_the_same_for_everyone(stage):
    stage.model.respond = script(ToolCall("memory_search", {"query": "tea"}), "ok")
    await stage.start(CHITAL_CONTEXT_WINDOW="16384")
    await stage.ask(ANA, "one")
    await stage.ask(BEN, "two")
    await stage.restart(CHITAL_CONTEXT_WINDOW="16385")
    await stage.ask(ANA, "three")

    small, answered, other, _, large, _ = stage.model.requests
    assert len(small.text("system")) + len(json.dumps(small.tools)) < 3_500
    assert (small.text("system"), small.tools) == (other.text("system"), other.tools)
    assert offered(small) - offered(large) == {"python"}
    assert {"write_todos", "memory_search"} <= offered(large) - offered(small)
    assert "data-analysis" in large.text("system")
    assert results(answered) == ["Nothing found."]  # an unlisted tool still works


async def test_python_answers_as_a_notebook_would(stage):
    value, saved, missing, fresh, broken = await run(
        stage,
        "a = '''it's $HOME `id` \\\\\nEOF'''\nprint(a)\n6 * 7",
        "with open('made.txt', 'w') as file: file.write('x')",
        "print('before')\nopen('a.txt')",
        "print(a)",
        "x = 1\nx = (",
        file=File("a.txt", b"1"),
    )

    assert value.strip() == "it's $HOME `id` \\\nEOF\n42"
    assert saved.strip() == "[Saved, and not sent yet: /mnt/user-data/workspace/made.txt]"
    assert missing.startswith("before\nLine 2 failed: open('a.txt')\nFileNotFoundError")
    assert "/mnt/user-data/uploads/a.txt" in missing and missing.endswith("[Exit code 1]")
    assert "starts afresh" in fresh
    assert broken.startswith("Line 2 failed: x = (\nSyntaxError")


@pytest.mark.parametrize("tool", ["bash", "python"])
async def test_a_rule_against_the_shell_holds_for_python(stage, tool):
    (stage.folder / "config.yaml").write_text(f"policy: {{rules: [{{effect: deny, tool: {tool}}}]}}")

    [result] = await run(stage, "print(1)")
    assert "policy forbids" in result


async def test_a_script_for_an_attached_file_that_is_only_shown_gets_one_reminder(stage):
    stage.model.respond = script("I ran this:\n```python\nprint(1)\n```")
    await stage.start(CHITAL_CONTEXT_WINDOW="8192")
    await stage.ask(ANA, "chart this", file=File("a.csv", b"1"))

    assert ["nothing ran" in request.text() for request in stage.model.requests] == [False, True]


async def test_a_figure_that_is_only_shown_is_saved(stage):
    draw = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\n"
    shown, saved = await run(stage, f"{draw}plt.show()", f"{draw}plt.savefig('own.png')")

    assert "not sent yet: /mnt/user-data/outputs/figure-1.png]" in shown
    assert "not sent yet: /mnt/user-data/workspace/own.png]" in saved


async def test_a_file_that_is_only_claimed_or_is_not_sent_gets_one_reminder(stage):
    save = ToolCall("python", {"code": "open('made.txt', 'w').write('x')"})
    stage.model.respond = script(save, "I sent you /mnt/user-data/workspace/sheet.xlsx")
    await stage.start(CHITAL_CONTEXT_WINDOW="8192")
    await stage.ask(ANA, "go")

    *_, reminded = stage.model.requests
    assert len(stage.model.requests) == 3 and "sheet.xlsx does not exist" in reminded.text()
    assert "has not received /mnt/user-data/workspace/made.txt" in reminded.text()
