import pytest

from agent_core.models.examine import examine
from agent_core.models.spec import ModelError
from tests.fakes.model import Reply, ToolCall


@pytest.mark.parametrize(
    ("ollama", "vllm", "configured", "words"),
    [
        (0, 0, 128_000, None),
        (32768, 0, 32768, None),
        (0, 0, 4096, "Raise context_window"),
        (4096, 0, 128_000, "OLLAMA_CONTEXT_LENGTH=32768"),
        (0, 4096, 128_000, "--max-model-len 32768"),
        (16384, 0, 128_000, "CHITAL_CONTEXT_WINDOW) to 16384"),
    ],
)
async def test_a_small_window_gets_its_remedy(caller, ollama, vllm, configured, words):
    caller.server.respond = lambda request: ToolCall(request.tools[0]["function"]["name"], {"city": "Paris"})
    caller.server.ollama_window, caller.server.vllm_window = ollama, vllm
    warnings = await examine(caller.spec(context_window=configured), 3000)
    assert [words in warning for warning in warnings] == ([True] if words else [])


@pytest.mark.parametrize(
    ("reply", "words"),
    [("Sunny", "did not call"), (Reply("It does not support tools", status=400), "refuses")],
)
async def test_a_model_without_tools_is_a_warning(caller, reply, words):
    caller.server.respond = lambda request: reply if request.tools else "ok"
    [warning] = await examine(caller.spec(), 3000)
    assert words in warning and "--jinja" in warning


async def test_a_model_out_of_reach_is_an_error(caller):
    caller.server.respond = lambda _: Reply("Bad key", status=401)
    with pytest.raises(ModelError, match="Bad key"):
        await examine(caller.spec(), 3000)
