import json

import pytest

from agent_core.llm.checks import run_model_checks
from agent_core.llm.spec import ModelError
from tests.fakes.model import APIS, Reply, ToolCall
from tests.stage import script

WEATHER = ToolCall("get_weather", {"city": "Paris"})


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
    report = await run_model_checks(caller.spec(context_window=configured), 3000)
    assert words in report.window_warning if words else not report.window_warning
    assert not report.tool_problem


@pytest.mark.parametrize(
    ("reply", "words"),
    [("Sunny", "did not call"), (Reply("It does not support tools", status=400), "refuses")],
)
async def test_a_model_without_tools_is_a_problem(caller, reply, words):
    caller.server.respond = lambda request: reply if request.tools else "ok"
    problem = (await run_model_checks(caller.spec(), 3000)).tool_problem
    assert words in problem and "--jinja" in problem


@pytest.mark.parametrize("api", APIS)
async def test_the_tools_result_goes_back_on_the_api_that_the_server_speaks(caller, api):
    caller.server.apis, caller.server.respond = {api}, script(WEATHER, "17 degrees")
    report = await run_model_checks(caller.spec(), 3000)
    assert (report.api, report.tool_problem) == (api, "")
    assert "17 °C" in json.dumps(caller.server.requests[-1].body, ensure_ascii=False)


async def test_a_server_that_takes_tools_only_on_responses_passes(caller):
    caller.server.chat_refuses_tools, caller.server.respond = True, script(WEATHER, "17 degrees")
    report = await run_model_checks(caller.spec(), 3000)
    assert (report.api, report.tool_problem) == ("responses", "")


async def test_a_model_that_refuses_the_tools_result_is_a_problem(caller):
    caller.server.respond = script(WEATHER, Reply("The template has no such role", status=400))
    assert "refuses the tool's result" in (await run_model_checks(caller.spec(), 3000)).tool_problem


async def test_a_model_out_of_reach_is_an_error(caller):
    caller.server.respond = lambda _: Reply("Bad key", status=401)
    with pytest.raises(ModelError, match="Bad key"):
        await run_model_checks(caller.spec(), 3000)
