"""An alert, its investigation, its updates and the talk about it make one thread on every platform."""

from agent_core.features.alerts import tracking
from tests.agent_core.agent.team import configure
from tests.agent_core.features.alerts.monitoring import alert, fire, hooks
from tests.platforms import Spot

LOUD = "<!channel> <@U1> @all @ana_li <at user_id=all></at> [x](tg://user?id=11) **b**"


async def test_one_alert_is_one_thread(scene, monkeypatch):
    world, stage = scene.world, scene.stage
    monkeypatch.setattr(tracking, "MAX_REMINDER_SECONDS", 0)
    configure(stage, {"hooks": hooks(f"{world.name}:{world.group}")})
    scene.model.respond = lambda asked: "On it" if "restart it" in asked.text("user") else "The pool is full"
    await scene.start(CHITAL_SANDBOX="none")
    if world.name == "wecom":  # where a bot cannot write first
        await scene.sees(scene.say("ana", "/whoami", group=True), world.ids["ana"])

    await fire(stage, alert(summary=LOUD))
    [(first_id,)] = stage.rows("SELECT message_id FROM alerts")
    topic = f"omt_{first_id}" if world.name == "feishu" else ""  # where a first message joins its own topic
    [root] = [shown for shown in world.shown(Spot(world.group, topic)) if "#1 is firing" in shown.text]
    await fire(stage, alert(summary="Worse now"))
    stage.rows("DELETE FROM outbox")  # as pruning would
    await fire(stage, alert(status="resolved"))

    thread = world.shown(world.under(root))
    told = ["The pool is full", "is still firing: ApiDown\nWorse now", "Alert #1 is resolved"]
    assert [words for shown in thread for words in told if words in shown.text] == told
    assert "**b**" in root.text and not root.pings
    if stage.channel(world.name).capabilities.threads:
        assert world.under(root).thread
        assert {shown.text for shown in world.shown(Spot(world.group))} <= {root.text}
    assert len(scene.model.requests) == 1

    await scene.sees(world.answer("ana", "restart it", root), "On it")
    assert "The pool is full" in scene.model.requests[-1].text("assistant")
