import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.llm.answer_filter import AnswerFilter


def hear(text, size, muted=False):
    """The answer, and every draft that was shown on the way."""
    drafts = [""]
    speech = AnswerFilter(lambda delta, first: drafts.append(delta if first else drafts[-1] + delta), muted)
    for start in range(0, len(text), size):
        speech.feed(text[start : start + size])
    return speech.finish(), drafts


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>plan</think>Done", "Done"),
        ("\n<Thinking>plan <think> 1 < 2</Thinking>\n\nDone", "Done"),
        ("<seed:think>plan</seed:think><thought>plan</thought>Done", "Done"),
        ("<think_never_used_51bc>plan</think_never_used_51bc>Done", "Done"),
        ("<think>plan, never closed</thi", ""),
        ("</think>Done", "Done"),
        ("One\n```\nx\n```\n<think>plan</think>Two", "One\n```\nx\n```\nTwo"),
    ],
)
def test_thinking_is_never_shown(text, answer):
    for size in range(1, len(text) + 1):
        said, drafts = hear(text, size)
        assert said == drafts[-1] == answer
        assert all(answer.startswith(draft) for draft in drafts)


@pytest.mark.parametrize(
    "text",
    [
        "```xml\n<think>plan</think>\n```",
        "````\n```\n</think>\n````",
        "Write `<think>Hm.</think>` first.",
        "It ends with </think> and starts with <think>.",
        "The tag:\n<think> is never closed here",
        "Form:\n<reasoning>why</reasoning>",
        "<b>1 <2 <thi",
    ],
)
def test_a_literal_tag_is_kept(text):
    for size in range(1, len(text) + 1):
        said, drafts = hear(text, size)
        assert said == drafts[-1] == text


def test_thinking_without_an_opening_tag_is_taken_back_or_held():
    said, drafts = hear("A plan.\n</think>\n\nDone", 3)
    assert said == drafts[-1] == "Done"
    assert hear("A plan.</think>Done", 5, muted=True) == ("Done", ["", "Done"])
    assert hear("No plan", 5, muted=True) == ("No plan", ["", "No plan"])


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["<think>", "</think>", "```", "\n", " ", "a.", "<", "`", "<|eos|>"])),
    st.integers(1, 9),
)
def test_chunking_never_changes_the_answer(pieces, size):
    assert hear("".join(pieces), size)[0] == hear("".join(pieces), 10**6)[0]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It is <|begin_of_box|>42<|end_of_box|>.<|im_end|>", "It is 42."),
        ("<|assistant|>Done<｜end▁of▁sentence｜><end_of_turn>", "Done"),
        ("Use `<|im_end|>` or ``a`<|eot_id|>``.<|im_end|>", "Use `<|im_end|>` or ``a`<|eot_id|>``."),
        ("```\n<|im_end|>\n```\n<|im_end|>a <|> b", "```\n<|im_end|>\n```\na <|> b"),
        ('{"name": "Ana"}', '{"name": "Ana"}'),
        ("The tag <tool_call> opens a call.", "The tag <tool_call> opens a call."),
    ],
)
def test_control_tokens_are_dropped_outside_code(text, answer):
    for size in range(1, len(text) + 1):
        said, drafts = hear(text, size)
        assert said == drafts[-1] == answer
        assert all(answer.startswith(draft) for draft in drafts)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("", '{"name": "bash", "arguments": {}}'),
        ("Wait.\n", '<invoke name="bash">\n</invoke>'),
        ("Wait.", '<｜DSML｜function_calls>\n<｜DSML｜invoke name="bash">'),
        ("", "<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{}<|tool_call_end|>"),
    ],
)
def test_a_call_written_as_text_stays_out_of_the_draft(words, call):
    for size in range(1, len(words + call) + 1):
        said, drafts = hear(words + call, size)
        assert (said, drafts[-1]) == (words + call, words)
