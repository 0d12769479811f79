"""A slash command is answered to its sender alone, but a runbook concerns the room."""

import pytest

from tests.agent_core.agent.team import configure
from tests.platforms import Said, Spot
from tests.platforms.fixtures import scene, world  # noqa: F401
from tests.platforms.slack import CHANNEL


@pytest.mark.parametrize("platform", ["slack"])
async def test_the_room_sees_the_card_and_the_result(stage, scene, world):  # noqa: F811
    book = {"command": ["echo", "said {text}"], "parameters": {"text": {"pattern": ".+"}}, "approvals": 0}
    configure(stage, {"runbooks": {"say": book}})
    stage.env["CHITAL_SANDBOX"] = "none"
    room = Said(Spot(CHANNEL), None)
    await scene.start()

    for_the_caller = world.server.slash(CHANNEL, "U0ANA", '/chital run say text="a b"')
    await scene.sees(room, "Approval #1")
    world.server.slash(CHANNEL, "U0ANA", "/chital approve 1")
    assert "said a b" in (await scene.sees(room, "exit code 0")).text
    assert not for_the_caller
