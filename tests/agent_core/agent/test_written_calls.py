"""Calls that a model writes as text: those that it means, and those that it only shows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.agent import text_calls
from agent_core.llm import template_tokens
from tests.fakes.model import Reply, ToolCall
from tests.fakes.telegram_records import File
from tests.stage import ANA, results, script

ARGUMENTS = {"path": "f", "content": "x"}
TOOLS = {"write_file": None}
BARE = json.dumps({"name": "write_file", "arguments": ARGUMENTS})
INVOKE = (
    '<invoke name="write_file">\n<parameter name="path">f</parameter>\n'
    '<parameter name="content" string="true">x</parameter>\n</invoke>'
)
FORMS = {
    "json": BARE,
    "indented json": json.dumps([json.loads(BARE)], indent=2),
    "tool_call": f"<tool_call>\n{BARE}\n</tool_call>",
    "invoke": f"<function_calls>\n{INVOKE}\n</function_calls>",
    "minimax": f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    "dsml": f"<function_calls>\n{INVOKE}\n</function_calls>".replace("<", "<｜DSML｜").replace(
        "<｜DSML｜/", "</｜DSML｜"
    ),
    "function": "<function=write_file>\n<parameter=path>\nf\n</parameter>\n"
    "<parameter=content>\nx\n</parameter>\n</function>",
    "function with json": f"<function=write_file>{json.dumps(ARGUMENTS)}</function>",
    "llama": f"<|python_tag|>{BARE.replace('arguments', 'parameters')}<|eom_id|>",
    "mistral": f"[TOOL_CALLS]write_file[ARGS]{json.dumps(ARGUMENTS)}",
    "glm": "<tool_call>write_file\n<arg_key>path</arg_key><arg_value>f</arg_value>"
    "<arg_key>content</arg_key><arg_value>x</arg_value>\n</tool_call>",
    "deepseek": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write_file<｜tool▁sep｜>"
    f"{json.dumps(ARGUMENTS)}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.write_file:0"
    f"<|tool_call_argument_begin|>{json.dumps(ARGUMENTS)}<|tool_call_end|><|tool_calls_section_end|>",
}
EXPLANATIONS = [
    'Call it like this:\nwrite_file(path="f", content="x")',
    'write_file(path="f", content="x")\nThat writes the file.',
    '```python\nwrite_file(path="f", content="x")\n```',
    'write_file(path="f") writes the file (and its folders)',
    "write_file: writes a file.\nread_file: reads one.",
    f"It is written as `{BARE}`",
    f"You sent:\n> {BARE}",
    "Qwen puts each call between <tool_call> and </tool_call>",
    '{"name": "get_weather", "arguments": {}}',
    *(f"```\n{form}\n```" for form in FORMS.values()),
]


def made(stage):
    return list(stage.home.glob("conversations/*/workspace/f"))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_noticed_and_read(form):
    assert template_tokens.find_call_start(form, TOOLS) == 0
    assert template_tokens.find_call_start(f"I will.\n{form}\nDone.", TOOLS) == len("I will.\n")
    assert template_tokens.mentions_call(json.dumps(form, ensure_ascii=False))
    assert [(c.name, json.loads(c.arguments)) for c in text_calls.parse_calls(f"{form}\n{form}", TOOLS)] == [
        ("write_file", ARGUMENTS)
    ] * 2
    for other in (f"For example:\n{form}", f"{form}\nThat is how.", form.replace("write_file", "teleport")):
        assert text_calls.parse_calls(other, TOOLS) == []


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_call_that_breaks_off_is_never_read_with_less_than_its_arguments(form):
    for end in range(len(form)):
        assert all(
            json.loads(call.arguments) == ARGUMENTS for call in text_calls.parse_calls(form[:end], TOOLS)
        )


@pytest.mark.parametrize("text", EXPLANATIONS)
def test_a_call_that_is_only_shown_is_no_call(text):
    assert template_tokens.find_call_start(text, TOOLS) is None
    assert text_calls.parse_calls(text, TOOLS) == []


def test_a_reply_that_is_only_a_call_in_python_syntax_is_noticed():
    assert template_tokens.find_call_start(str(json.loads(BARE)), TOOLS) == 0
    assert (
        template_tokens.find_call_start('[write_file(path="f", content="(x)"), write_file(path="g")]', TOOLS)
        == 0
    )


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from([*FORMS.values(), "[]", "```\n"]), st.integers(0, 250)), max_size=3)
)
def test_any_text_gives_only_usable_calls(pieces):
    text = "".join(form[:end] for form, end in pieces)
    assert (template_tokens.find_call_start(text, TOOLS) or 0) <= len(text)
    for call in text_calls.parse_calls(text, TOOLS):
        assert call.name in TOOLS and isinstance(json.loads(call.arguments), dict)


async def test_an_explanation_is_delivered_as_written(stage):
    await stage.start()
    for count, text in enumerate([*EXPLANATIONS[:3], f"```\n{BARE}\n```"], 1):
        stage.model.respond = script(text)
        answer = await stage.ask(ANA, "how is it called?")
        assert "write_file" in answer and "not run" not in answer
        assert len(stage.model.requests) == count
    stage.model.respond = script(EXPLANATIONS[0])
    await stage.ask(ANA, "how do I call write_file in this?", file=File("a.py", b"pass"))
    assert len(stage.model.requests) == 5
    assert not made(stage)


@pytest.mark.parametrize("form", ["json", "dsml", "kimi"])
async def test_a_call_that_is_written_again_after_the_reminder_is_run(stage, form):
    stage.model.respond = script(FORMS[form], "done")
    await stage.start()

    assert await stage.ask(ANA, "go") == "done"
    assert len(stage.model.requests) == 3
    assert [file.read_text() for file in made(stage)] == ["x"]


async def test_a_written_call_passes_the_gate(stage):
    (stage.folder / "config.yaml").write_text("policy: {rules: [{effect: deny, tool: write_file}]}")
    stage.model.respond = script(BARE, "done")
    await stage.start()
    await stage.ask(ANA, "go")

    assert "policy forbids" in results(stage.model.requests[-1])[0]
    assert not made(stage)


async def test_a_call_that_may_be_copied_from_a_file_is_not_run(stage):
    stage.model.respond = script(ToolCall("read_file", {"path": "../uploads/a.txt"}), FORMS["invoke"])
    await stage.start()

    answer = await stage.ask(ANA, "repeat this", file=File("a.txt", INVOKE.encode()))
    assert "was not run" in answer and "invoke" not in answer
    assert not made(stage)


async def test_neither_a_call_nor_the_claim_after_it_reaches_the_chat(stage):
    await stage.start()
    for form in (BARE, FORMS["function"], FORMS["deepseek"]):
        stage.model.respond = script(f"One moment.<|im_end|>\n{form}\nIt is written.")
        answer = await stage.ask(ANA, "go")
        assert answer.startswith("One moment.\n\n⚠️") and "write_file" not in answer
        assert "It is written" not in answer
    assert not made(stage)


async def test_an_answer_that_the_provider_ended_early_says_so(stage):
    stage.model.respond = script(Reply("The first half", finish="content_filter"))
    await stage.start()

    assert "ended this answer early (content_filter)" in await stage.ask(ANA, "go")
