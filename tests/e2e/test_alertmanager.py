"""The hook with a real Alertmanager, and in a real process that is killed."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from agent_core.features.alerts import notifier
from tests.agent_core.agent.team import configure
from tests.agent_core.features.alerts.monitoring import TOKEN, alert, calm, group, hooks, post
from tests.stage import ANA, GROUP

LISTENING = re.compile(r'msg="Listening on".* address=(127\.0\.0\.1:[1-9]\d*)')


@contextlib.contextmanager
def alertmanager(folder, hook_url):
    """Gives its log."""
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install prometheus-alertmanager.")
    webhook = {"url": hook_url, "http_config": {"authorization": {"credentials": TOKEN}}}
    config = {
        "route": {"receiver": "chital", "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "chital", "webhook_configs": [webhook]}],
    }
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    flags = [
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        "--web.listen-address=127.0.0.1:0",
        "--web.external-url=http://alertmanager.test",
        "--cluster.listen-address=",
    ]
    log = folder / "alertmanager.log"
    with log.open("wb") as file, subprocess.Popen([program, *flags], env={}, stderr=file) as process:
        try:
            yield log
        finally:
            process.kill()


async def test_a_real_alertmanager_fires_and_resolves_in_one_thread(stage):
    configure(stage, {"hooks": hooks()})
    stage.model.respond = lambda request: "The disk holds old logs"
    stage.telegram.say(GROUP, "morning", user=ANA)
    await stage.start(CHITAL_SANDBOX="none")
    firing = {
        "labels": {"alertname": "DiskFull", "instance": "db-1"},
        "annotations": {"summary": "97% used"},
        "startsAt": (datetime.now(UTC) - timedelta(minutes=1)).isoformat(),
    }
    with alertmanager(stage.folder, f"{stage.app.gateway.url}/hooks/alerts") as log:
        await stage.until(lambda: LISTENING.search(log.read_text()))
        url = f"http://{LISTENING.search(log.read_text())[1]}/api/v2/alerts"
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(url, json=[firing])
            await stage.sees(GROUP, "old logs")
            await session.post(url, json=[firing | {"endsAt": datetime.now(UTC).isoformat()}])
            await stage.sees(GROUP, "is resolved")
    await calm(stage)

    root, *rest = stage.telegram.visible(GROUP)
    assert root.text == "🔴 Alert #1 is firing: DiskFull\n97% used\ninstance=db-1"
    assert [(shown.text, shown.reply_to) for shown in rest] == [
        ("The disk holds old logs", root),
        ("✅ Alert #1 is resolved: DiskFull", root),
    ]
    [request] = stage.model.requests
    assert '"instance": "db-1"' in request.text("user")


async def test_a_storm_that_was_acknowledged_outlives_a_kill(stage, monkeypatch):
    configure(stage, {"hooks": hooks(investigate=False)})
    stage.telegram.say(GROUP, "morning", user=ANA)
    stage.spawn(CHITAL_SANDBOX="none")
    await post(stage, group(*(alert(pod=n) for n in range(300))))
    await stage.kill()
    assert not stage.files(GROUP)

    monkeypatch.setattr(notifier, "DIGEST_DELAY_SECONDS", 0)
    await stage.start()
    await stage.until(lambda: stage.files(GROUP))
    told = "\n".join([*stage.texts(GROUP), *(file.data.decode() for file in stage.files(GROUP))])
    assert set(map(int, re.findall(r"pod=(\d+)", told))) == set(range(300))
