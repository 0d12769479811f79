import pytest

from tests.platforms.fixtures import *  # noqa: F403


@pytest.fixture
def platform(request):
    return request.path.parent.name
