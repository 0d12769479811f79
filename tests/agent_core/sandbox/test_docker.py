"""What is particular to Docker: the life of its containers, its image, and a bot that is in a container."""

import asyncio
import io
import json
import logging
import os
import shutil
import sys
import sysconfig
import tarfile
import tomllib
from pathlib import Path

import pytest
from docker.errors import APIError

from agent_core.common.workspace import Workspace
from agent_core.sandbox import (
    TOOLBOX,
    CommandResult,
    SandboxLimits,
    SandboxUnavailableError,
    container,
    container_pool,
    docker,
    open_sandbox,
)
from agent_core.sandbox.docker import engine, image
from tests.agent_core.sandbox import bare_copy
from tests.dockerd import BASE, DOCKER
from tests.fakes.server import until

CHECKOUT = Path(__file__).parents[3]
BOT = """
import asyncio, pathlib
from agent_core.common.bundled import BUNDLED_SKILLS_DIR
from agent_core.sandbox import SandboxLimits, open_sandbox
from agent_core.common.workspace import Workspace
async def main():
    sandbox = await open_sandbox("auto", SandboxLimits(), data=pathlib.Path("/data/home"))
    workspace = Workspace(pathlib.Path("/data/home/conversations/one"), {"public": BUNDLED_SKILLS_DIR})
    command = "umask 077; mkdir a; (id -u; ls /mnt/skills/public /run/toolbox/fonts/OFL.txt) >a/b"
    await sandbox.run(workspace, command, 100)
    print(sandbox.name, workspace.open("a/b", "rb").read().decode())
    workspace.remove()
    await sandbox.aclose()
    await open_sandbox("docker", SandboxLimits(), data=pathlib.Path("/tmp/home"))
asyncio.run(main())
"""

pytestmark = pytest.mark.timeout(400)
on_docker = pytest.mark.parametrize("kind", [DOCKER], indirect=True)


@pytest.fixture
def dockerfile(tmp_path, monkeypatch):
    """Replaces ours."""
    monkeypatch.setattr(image, "FOLDER", tmp_path)
    (tmp_path / "requirements.txt").touch()
    return lambda steps: (tmp_path / "Dockerfile").write_text(f"FROM {BASE}\n{steps}")


@on_docker
async def test_a_container_is_confined_and_reused_and_its_resident_is_out_of_reach(
    limited, dockerd, workspace, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpProxy": "made-up"}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    sandbox = await limited(memory_mb=128)
    assert dockerd.sandboxes() == set()
    command = "kill -INT 1; kill -KILL 1; kill -STOP 1; test -w /proc/1/fd/1 || echo closed"
    assert (await sandbox.run(workspace, command, 100)).output == "closed\n"
    [first] = dockerd.sandboxes("one")
    shared = "python -c 'import mmap; m = mmap.mmap(-1, 200 << 20); m[::4096] = bytes(200 << 8)'"
    assert (await sandbox.run(workspace, shared, 100)).exit_code == 137
    assert (await sandbox.run(workspace, "true", 100)).exit_code == 0
    assert dockerd.sandboxes() == {first}
    facts = dockerd.api.inspect_container(first)
    host = facts["HostConfig"]
    assert (host["ReadonlyRootfs"], host["NetworkMode"], host["CapDrop"]) == (True, "none", ["ALL"])
    assert "made-up" not in str(facts["Config"]["Env"])


@on_docker
async def test_a_container_that_dies_or_hangs_is_replaced_and_no_command_runs_twice(
    run, dockerd, workspace, monkeypatch
):
    task = asyncio.create_task(run("echo once >>log; echo begun; touch begun; sleep 500"))
    assert await until((workspace.root / "workspace/begun").exists, 60)
    dockerd.api.kill(*dockerd.sandboxes())
    result = await task
    assert (result.exit_code, "The sandbox ended during this command" in result.output) == (137, True)
    assert (await run("cat log")).output == "once\n"

    assert await until(lambda: len(dockerd.sandboxes()) == 1, 60)
    dockerd.api.pause(paused := dockerd.sandboxes().pop())
    monkeypatch.setattr(container, "RESPONSE_TIMEOUT_SECONDS", 1)
    task = asyncio.create_task(run("cat log"))
    assert await until(lambda: paused not in dockerd.sandboxes(), 60)
    monkeypatch.setattr(container, "RESPONSE_TIMEOUT_SECONDS", 60)  # for the new one
    assert (await task).output == "once\n"


@on_docker
async def test_an_idle_container_is_reclaimed_or_else_ends_by_itself_but_not_a_silent_one(
    sandbox, run, dockerd, monkeypatch
):
    await run("true")
    monkeypatch.setattr(container_pool, "MAX_IDLE_SECONDS", 0.5)  # too late for this one's resident
    monkeypatch.setattr(docker, "CLEANUP_INTERVAL_SECONDS", 0.05)
    upkeep = asyncio.create_task(sandbox.serve())
    assert await run("sleep 1; echo done", 300) == CommandResult(0, "done\n", truncated=False)
    assert await until(lambda: not dockerd.sandboxes(), 60)
    upkeep.cancel()

    assert await run("sleep 1.5; echo done", 300) == CommandResult(0, "done\n", truncated=False)
    assert await until(lambda: not dockerd.sandboxes(), 60)


@on_docker
async def test_past_the_cap_a_command_waits_for_a_container(limited, dockerd, workspace):
    sandbox = await limited(containers=1)
    spaces = [workspace, Workspace(workspace.root.with_name("two"), {})]
    runs = asyncio.gather(*(sandbox.run(space, "sleep 0.2", 100) for space in spaces))
    counts = set()
    while not runs.done():
        counts.add(len(dockerd.api.containers()))
        await asyncio.sleep(0.05)
    assert (max(counts), [result.exit_code for result in await runs]) == (1, [0, 0])


@pytest.mark.heavy
async def test_the_image_is_built_with_progress_and_again_when_it_is_lost(
    dockerd, dockerfile, workspace, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    dockerfile("RUN echo 'no such package' && false")
    sandbox = await open_sandbox("docker", SandboxLimits())
    with pytest.raises(
        SandboxUnavailableError, match=r"could not be built.*no such package.*docker build -t"
    ):
        await sandbox.run(workspace, "true", 100)
    dockerfile("LABEL mended=yes")
    with monkeypatch.context() as patch, pytest.raises(SandboxUnavailableError, match="still being built"):
        patch.setattr(docker, "BUILD_WAIT_SECONDS", 0)
        await sandbox.run(workspace, "true", 100)
    assert (await sandbox.run(workspace, "true", 100)).exit_code == 0
    assert "Step 2/2 : LABEL mended=yes" in caplog.text
    assert sandbox.toolbox == tuple(TOOLBOX)

    dockerd.clear()
    dockerd.api.remove_image(dockerd.api.images(filters={"label": "mended"})[0]["Id"], force=True)
    assert (await sandbox.run(workspace, "true", 100)).exit_code == 0
    await sandbox.aclose()
    assert await until(lambda: not dockerd.sandboxes(), 60)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("limits", "remedy"),
    [({"image": "ours:1"}, "docker pull ours:1"), ({"memory_mb": 1}, "sandbox.memory_mb")],
)
async def test_settings_that_cannot_work_are_named(dockerd, limits, remedy):
    with pytest.raises(SandboxUnavailableError, match=remedy):
        await open_sandbox("docker", SandboxLimits(**limits))
    assert dockerd.sandboxes() == set()


@pytest.mark.heavy
def test_a_bot_in_a_container_shares_its_volume_and_the_skills_of_its_image(dockerd, tmp_path):
    api = dockerd.api
    os.chown(api.create_volume("data")["Mountpoint"], 1000, 1000)
    binds = ["data:/data", f"{dockerd.socket}:/engine.sock", f"{sysconfig.get_path('purelib')}:/site:ro"]
    bot = api.create_container(
        dockerd.image,
        ["python3", "-c", BOT],
        user="1000:1000",
        environment={"DOCKER_HOST": "unix:///engine.sock", "PYTHONPATH": "/opt:/site"},
        host_config=api.create_host_config(
            binds=binds, group_add=[dockerd.socket.stat().st_gid], network_mode="none"
        ),
    )
    with tarfile.open(fileobj=(code := io.BytesIO()), mode="w") as archive:
        archive.add(bare_copy.copy_to(tmp_path / "copy") / "agent_core", "opt/agent_core")
        archive.add(CHECKOUT / "skills/_toolbox/fonts/OFL.txt", "opt/skills/_toolbox/fonts/OFL.txt")
    api.put_archive(bot, "/", code.getvalue())
    api.start(bot)
    api.wait(bot, timeout=100)
    output = api.logs(bot).decode()
    assert "docker 1000\n/run/toolbox/fonts/OFL.txt\n\n/mnt/skills/public:\n_toolbox\n" in output, output
    assert "cannot share /tmp/home/sandbox with a sandbox. Put CHITAL_HOME in a volume" in output


@pytest.mark.parametrize(
    ("system", "remedy"),
    [
        ("linux", "bubblewrap is not installed.*\n.*systemctl start docker"),
        ("darwin", "^Docker.*Docker Desktop"),
    ],
)
async def test_auto_tries_docker_and_never_the_host(tmp_path, monkeypatch, system, remedy):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(SandboxUnavailableError, match=remedy):
        await open_sandbox("auto", SandboxLimits())


async def test_an_engine_that_does_not_answer_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "CONNECT_SECONDS", 0.1)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/mute")
    held = []
    async with await asyncio.start_unix_server(lambda _, writer: held.append(writer), tmp_path / "mute"):
        with pytest.raises(SandboxUnavailableError, match="does not answer"):
            await open_sandbox("docker", SandboxLimits())
        for writer in held:
            writer.close()


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (PermissionError(13, "Permission denied"), "usermod -aG docker"),
        (APIError("", explanation="Mounts denied: the path /srv is not shared"), "File sharing"),
        (APIError("", explanation="no space left on device"), "no space left on device"),
    ],
)
def test_each_cause_gets_its_remedy(error, remedy):
    assert remedy in engine.diagnose(error, "linux")


def test_the_image_has_the_toolbox_at_the_bots_own_versions():
    pins = (image.FOLDER / "requirements.txt").read_text().splitlines()[1:]
    assert set(pins) <= set((CHECKOUT / "requirements/run.txt").read_text().split())
    extra = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name.partition(">")[0] for name in extra["toolbox"]} <= {pin.partition("=")[0] for pin in pins}
