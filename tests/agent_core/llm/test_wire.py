import copy
import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.messages import Message, ModelToolCall
from agent_core.llm import chat_format
from tests.fakes.model import history_problem

SYSTEM = [{"role": "system", "content": "Be good."}]

ids, images = st.sampled_from("abc"), st.sampled_from([[], ["shown.png"], ["gone.png"]])
messages = st.one_of(
    st.builds(
        lambda role, paths: Message(role, "x", images=paths), st.sampled_from(["user", "note"]), images
    ),
    st.builds(lambda call_id, paths: Message("tool", "x", call_id=call_id, images=paths), ids, images),
    st.lists(ids, unique=True).map(lambda some: asking(*some)),
)


def asking(*call_ids):
    return Message("assistant", "x", calls=[ModelToolCall(call_id, "bash", "{}") for call_id in call_ids])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(messages, max_size=8), st.lists(messages, max_size=8))
def test_any_history_is_paired_and_leaves_its_start_alone(earlier, own):
    start = chat_format.extend(SYSTEM, earlier, {}, {})
    before = copy.deepcopy(start)

    sent = chat_format.extend(start, own, {}, {"shown.png": "data:"})

    assert history_problem(sent) is None
    assert ("user", "user") not in itertools.pairwise(message["role"] for message in sent)
    assert start == before and sent[: len(start) - 1] == start[:-1]


def test_a_missing_result_is_filled_in_and_a_stray_one_is_dropped():
    said = [asking("a", "b"), *(Message("tool", f"from {each}", call_id=each) for each in "zbb")]

    _, _, *answers = chat_format.extend(SYSTEM, said, {}, {})

    assert [(m["tool_call_id"], m["content"]) for m in answers] == [
        ("a", chat_format.INTERRUPTED_TEXT),
        ("b", "from b"),
    ]
