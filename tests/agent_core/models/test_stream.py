import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.messages import Call, Message
from agent_core.models import stream
from agent_core.models.spec import ModelError, ModelSpec
from agent_core.models.stream import Reply, ReplyBuilder

SPEC = ModelSpec("m", "m", "")


def lines(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})
    return [f"data: {json.dumps(chunk, ensure_ascii=False)}" for chunk in chunks]


def call(index, **function):
    head = {"id": f"call{index}"} if "name" in function else {}
    return {"tool_calls": [{"index": index, **head, "function": function}]}


def read(text):
    builder = ReplyBuilder()
    builder.feed(text.encode("utf-8", "backslashreplace"))
    return builder.build(SPEC)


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
    data, builder, shown = separator.join(lines(*deltas)).encode(), ReplyBuilder(), ""

    for size in itertools.cycle(sizes):
        shown, data = shown + builder.feed(data[:size]), data[size:]
        if not data:
            break

    calls = [Call(f"call{index}", "bash", each) for index, each in enumerate(arguments)]
    assert builder.build(SPEC) == Reply(
        Message("assistant", "".join(texts), calls=calls), SPEC.usage(7, 0, 3), cut_off=False
    )
    assert shown == "".join(texts)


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
        ("x" * 1001, "ran past"),
    ],
    ids=range(6),
)
def test_a_broken_stream_is_an_error_and_not_an_answer(text, words, monkeypatch):
    monkeypatch.setattr(stream, "LONGEST", 1000)
    with pytest.raises(ModelError, match=words):
        read(text)
