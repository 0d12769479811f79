"""The main job through a real LiteLLM proxy, which hears one API from us and speaks another to the fake."""

import itertools
import os

import pytest

from tests import litellm_proxy
from tests.fakes.model import APIS
from tests.main_job import THOUGHTS, do_the_job, do_the_job_through_a_kill, thoughts_in

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(400),
    pytest.mark.usefixtures("needs_sandbox", "through_the_proxy"),
    pytest.mark.parametrize(("ours", "theirs"), list(itertools.permutations(APIS, 2))),
]


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    if not litellm_proxy.PROGRAM.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(litellm_proxy.MISSING)
    with litellm_proxy.LiteLLM(tmp_path_factory.mktemp("litellm")) as proxy:
        yield proxy


@pytest.fixture
async def through_the_proxy(stage, proxy, ours, theirs, model_requests):
    await stage.model.go_offline()
    stage.model.url, stage.model.apis = proxy.upstream, {theirs}
    await stage.model.come_back()
    stage.env |= {
        "CHITAL_MODEL": f"to-{theirs}",
        "CHITAL_MODEL_API": ours,
        "OPENAI_BASE_URL": f"{proxy.url}/v1",
        "OPENAI_API_KEY": litellm_proxy.KEY,
    }
    yield
    model_requests.clear()  # LiteLLM wrote them, so their types are not ours to mend
    assert not proxy.called_out, proxy.log


def refusals(stage):
    return [request.refusal for request in stage.model.requests if request.refusal]


async def test_the_files_arrive(stage):
    await do_the_job(stage)

    assert not refusals(stage)


async def test_they_arrive_after_a_kill(stage, ours):
    resumed = await do_the_job_through_a_kill(stage)

    assert not refusals(stage)
    if ours == "anthropic":  # on the other two, LiteLLM streams reasoning in forms of its own
        assert thoughts_in(resumed[-1]) == THOUGHTS[:3]
