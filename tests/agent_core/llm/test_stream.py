import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.messages import Message, ModelToolCall
from agent_core.llm import reply_builder
from agent_core.llm.answer_filter import AnswerFilter
from agent_core.llm.reply_builder import ReplyBuilder
from agent_core.llm.spec import ModelError, ModelReply, ModelSpec, Pricing, Usage, estimate_tokens

SPEC = ModelSpec("m", "m", "", pricing=Pricing(2, 8, 0.5, "CNY"))
ASKED = [{"role": "user", "content": "word " * 80}]


def lines(*deltas, finish="stop", usage=(("prompt_tokens", 7), ("completion_tokens", 3))):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": usage and dict(usage)})
    return [f"data: {json.dumps(chunk, ensure_ascii=False)}" for chunk in chunks]


def call(index, **function):
    head = {"id": f"call{index}"} if "name" in function else {}
    return {"tool_calls": [{"index": index, **head, "function": function}]}


def read(text):
    builder = ReplyBuilder(AnswerFilter(lambda *_: None), lambda: None)
    builder.feed(text.encode("utf-8", "backslashreplace"))
    return builder.build(SPEC, ASKED, [])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.text(), max_size=5),
    st.lists(st.text(), max_size=3),
    st.sampled_from(["\n\n", "\r\n\r\n", "\n", "\n: still here\n\n"]),
    st.lists(st.integers(1, 90), min_size=1, max_size=8),
)
def test_any_chunking_gives_the_same_reply(texts, commands, separator, sizes):
    arguments = [json.dumps({"command": command}, ensure_ascii=False) for command in commands]
    deltas = [{"content": text} for text in texts]
    deltas += [call(index, name="bash", arguments=each[:9]) for index, each in enumerate(arguments)]
    deltas += [call(index, arguments=each[9:]) for index, each in enumerate(arguments)]
    data, shown = separator.join(lines(*deltas)).encode(), []
    builder = ReplyBuilder(AnswerFilter(lambda text, _: shown.append(text)), lambda: None)

    for size in itertools.cycle(sizes):
        builder.feed(data[:size])
        data = data[size:]
        if not data:
            break

    calls = [ModelToolCall(f"call{index}", "bash", each) for index, each in enumerate(arguments)]
    assert builder.build(SPEC, ASKED, []) == ModelReply(
        Message("assistant", "".join(texts).lstrip(), calls=calls), SPEC.usage(7, 0, 3), cut_off=False
    )
    assert "".join(shown) == "".join(texts).lstrip()


def test_halves_of_a_character_are_joined_and_a_lone_one_is_replaced():
    reply = read("\n".join(lines({"content": "\ud83d"}, {"content": "\ude00 \ud83d"})))
    assert reply.message.text == "😀 \ufffd"


def test_arguments_that_were_cut_off_are_never_sent_back():
    reply = read("\n".join(lines(call(0, name="bash", arguments='{"command": "rm'), finish="length")))
    [cut] = reply.message.calls
    assert (cut.arguments, reply.cut_off) == ("{}", True)
    assert "cut off" in cut.problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lines({"content": "half"})[0], "broke off"),
        ("<html>Sign in</html>", "broke off"),
        ("data: {nonsense", "format"),
        ("data: [1]", "format"),
        ('data: {"error": {"message": "overloaded"}}', "overloaded"),
        ("\n".join(lines({"content": "half"}, finish="insufficient_system_resource")), "broke off"),
        ("\n".join(lines(finish="content_filter")), "content filter"),
        ('{"status": "ok"}', "broke off"),
        ("x" * 1001, "ran past"),
    ],
    ids=range(9),
)
def test_a_broken_stream_is_an_error_and_not_an_answer(text, words, monkeypatch):
    monkeypatch.setattr(reply_builder, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(ModelError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("arguments", "finish", "words"),
    [
        ('{"n":1}{"n":1}', "stop", "exactly one"),
        ('{"n": NaN}', "stop", "not valid JSON"),
        ("[1]", "stop", "not a JSON object"),
        ("[" * 100_000, "stop", "not valid JSON"),
        ("", "length", "cut off"),
    ],
    ids=range(5),
)
def test_broken_arguments_are_named(arguments, finish, words):
    [broken] = read("\n".join(lines(call(0, name="bash", arguments=arguments), finish=finish))).message.calls
    assert broken.arguments == "{}" and words in broken.problem


def piece(name=None, arguments=None, **head):
    return {"tool_calls": [{**head, "function": {"name": name, "arguments": arguments}}]}


ONE, TWO = '{"n": 1}', '{"n": 2}'
SHAPES = {
    "no index": [piece("f", ONE[:3], id="a"), piece(None, ONE[3:]), piece("f", TWO, id="b")],
    "one index": [piece("f", ONE, id="a", index=0), piece("f", TWO, id="b", index=0)],
    "no id": [piece("f", ONE, id=""), piece("f", TWO, id="")],
    "one id": [piece("f", ONE, id="a", index=0), piece("f", TWO, id="a", index=1)],
    "by id": [piece("f", id="a"), piece("f", id="b"), piece(None, ONE, id="a"), piece(None, TWO, id="b")],
    "name repeated": [piece("f", ONE[:3], index=0), piece("f", ONE[3:], index=0), piece("f", TWO, index=1)],
    "name late": [piece(None, ONE, index=0), piece("f", id="a", index=0), piece("f", TWO, index=1)],
    "objects": [piece("f", {"n": 1}, index=0), piece("f", {"n": 2}, index=1)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_calls_in_any_shape_are_assembled(shape):
    calls = read("\n".join(lines(*SHAPES[shape]))).message.calls
    assert [(each.name, each.arguments) for each in calls] == [("f", ONE), ("f", TWO)]
    assert len({each.id for each in calls} - {""}) == 2


def test_content_in_parts_and_a_server_that_does_not_stream():
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Hi"}, " there"]
    assert read("\n".join(lines({"content": parts}))).message.text == "Hi there"
    assert (
        read(json.dumps({"choices": [{"message": {"content": parts}}]}, indent=1)).message.text == "Hi there"
    )


@pytest.mark.parametrize(
    "form",
    [
        {"prompt_tokens_details": {"cached_tokens": 600}},
        {"prompt_cache_hit_tokens": 600, "prompt_tokens_details": None},
        {"cached_tokens": 600, "completion_tokens": 10, "total_tokens": 1100},
    ],
)
def test_cached_tokens_are_counted_and_priced(form):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | form
    assert read("\n".join(lines(usage=usage))).usage == Usage("m", 1000, 600, 100, 0.0019, "CNY", False)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0}, {"prompt_tokens": "many"}])
def test_missing_usage_is_estimated_and_says_so(usage):
    found = read("\n".join(lines({"content": "word " * 8}, usage=usage))).usage
    assert found.estimated and 100 <= found.input_tokens <= 110 and found.output_tokens == 10


def test_an_estimate_is_fair_to_chinese():
    assert [estimate_tokens(text) for text in ("", "word" * 9, "你好世界" * 9, "\ud83d")] == [0, 9, 36, 1]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "\n \n"]),
    st.booleans(),
    st.integers(1, 40),
)
def test_an_event_over_several_lines_and_a_wrapped_body_are_read(newline, start, streams, size):
    choice = {"delta" if streams else "message": {"content": "Hi"}, "finish_reason": "stop"}
    rows = json.dumps({"choices": [choice]}, indent=1).splitlines()
    data = (start + newline.join(["data: " * streams + row for row in rows]) + newline * 2).encode()
    builder = ReplyBuilder(AnswerFilter(lambda *_: None), lambda: None)
    for at in range(0, len(data), size):
        builder.feed(data[at : at + size])
    assert builder.build(SPEC, ASKED, []).message.text == "Hi"


def test_a_last_chunk_that_repeats_the_whole_message_adds_only_what_is_new():
    message = {"content": "Hi there", **call(0, name="f", arguments="{}")}
    last = json.dumps({"choices": [{"delta": {}, "message": message, "finish_reason": "stop"}]})
    reply = read("\n".join([*lines({"content": "Hi"}, {"content": " there"})[:2], f"data: {last}"]))
    assert (reply.message.text, len(reply.message.calls)) == ("Hi there", 1)


@pytest.mark.parametrize(
    "text",
    [
        'data: {"choices": []}\n\ndata: [DONE]\n\n',
        '{"choices": []}',
        "\n".join(lines(finish="function_call_filter: MALFORMED_FUNCTION_CALL")),
    ],
    ids=["stream", "body", "malformed"],
)
def test_a_reply_with_nothing_to_use_is_worth_another_try(text):
    with pytest.raises(ModelError) as caught:
        read(text)
    assert caught.value.cause == "unavailable"
