import anthropic
import openai
import pytest

from tests.fakes.model import FakeModel

STRICT = {"api_key": "made-up", "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture
async def model():
    async with FakeModel() as model:
        yield model


@pytest.fixture
async def gpt(model):
    async with openai.AsyncOpenAI(base_url=model.base_url, **STRICT) as client:
        yield client


@pytest.fixture
async def claude(model):
    async with anthropic.AsyncAnthropic(base_url=model.url, **STRICT) as client:
        yield client
