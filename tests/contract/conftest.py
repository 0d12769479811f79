import pytest

from tests.platforms import NAMES
from tests.platforms.fixtures import *  # noqa: F403


@pytest.fixture(params=NAMES)
def platform(request):
    return request.param
