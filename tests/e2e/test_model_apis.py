"""The installed command does the main job over each of the three APIs, and finds the right one itself."""

import itertools

import pytest

from tests.fakes.model import APIS
from tests.main_job import THOUGHTS, do_the_job, do_the_job_through_a_kill, thoughts_in
from tests.stage import API_KEY

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("needs_sandbox")]


def assert_clean(requests, api):
    assert {(request.api, request.refusal, request.stored) for request in requests} == {(api, "", False)}


def cached(request):
    return request.usage["cache_read_input_tokens"] + request.usage["cache_creation_input_tokens"]


@pytest.mark.parametrize("api", APIS)
async def test_the_files_arrive(stage, api):
    stage.env["CHITAL_MODEL_API"] = api

    await do_the_job(stage)

    assert_clean(stage.model.requests, api)
    if api == "anthropic":
        for earlier, later in itertools.pairwise(stage.model.requests):
            assert later.usage["cache_read_input_tokens"] == cached(earlier) > 0


@pytest.mark.parametrize("api", APIS)
async def test_after_a_kill_it_goes_on_with_its_reasoning(stage, api):
    stage.env["CHITAL_MODEL_API"] = api

    resumed = await do_the_job_through_a_kill(stage)

    assert_clean(stage.model.requests, api)
    if api != "chat":
        assert (thoughts_in(resumed[0]), thoughts_in(resumed[-1])) == (THOUGHTS[:2], THOUGHTS[:3])
    if api == "anthropic":
        assert resumed[0].usage["cache_read_input_tokens"] >= cached(stage.model.requests[1]) > 0


async def test_a_server_that_refuses_tools_on_chat_completions(stage):
    stage.model.chat_refuses_tools = True

    await do_the_job(stage)

    refused, *others = stage.model.requests
    assert (refused.api, refused.status) == ("chat", 400)
    assert_clean(others, "responses")


@pytest.mark.parametrize("variables", ["ANTHROPIC", "OPENAI"])
async def test_a_server_that_speaks_only_messages(stage, variables):
    stage.model.apis = {"anthropic"}
    if variables == "ANTHROPIC":
        del stage.env["OPENAI_API_KEY"], stage.env["OPENAI_BASE_URL"]
        stage.env |= {"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": stage.model.url}

    await do_the_job(stage)

    assert_clean(stage.model.requests, "anthropic")
