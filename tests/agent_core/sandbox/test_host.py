"""The host, as a sandbox. Its bot runs with a /mnt of its own, as in a throwaway container."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

BOT = """
import asyncio, json, pathlib, sys
from agent_core.sandbox import SandboxLimits, SandboxUnavailableError, open_sandbox
from agent_core.common.workspace import Workspace
async def main(folder, *commands):
    sandbox = await open_sandbox("host", SandboxLimits())
    skills = {"public": pathlib.Path(folder, "skills")}
    spaces = [Workspace(pathlib.Path(folder, name), skills) for name in "abcd"]
    results = await asyncio.gather(*map(sandbox.run, spaces, commands, (100, 100, 100, 0.5)))
    print(json.dumps([sandbox.isolated, *([result.exit_code, result.output] for result in results)]))
    await sandbox.run(spaces[0], "touch written", 100, read_only=True)
asyncio.run(main(*sys.argv[1:]))
"""

pytestmark = [pytest.mark.usefixtures("sandbox"), pytest.mark.parametrize("kind", ["bubblewrap"])]


def bot(*arguments, mnt=(), code=BOT):
    container = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/mnt", *mnt]
    return subprocess.run(
        [*container, sys.executable, "-c", code, *arguments],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"MADE_UP_KEY": "plain-looking-value"},
        capture_output=True,
        text=True,
    )


def test_commands_have_the_same_paths_no_keys_and_no_afterlife(workspace, tmp_path):
    name = f"sleeper-{secrets.token_hex(8)}"
    strays = f"(setsid bash -c 'exec -a {name} sleep 500' &); "
    write = 'sleep 0.1; python -c \'open("/mnt/user-data/outputs/f", "a").write("{}")\'; '.format
    look = "pwd; cat /mnt/skills/public/SKILL.md; python -c 'import deliverables'; read x"

    ended = bot(tmp_path, write("a") + look, write("b") + "env", strays + "sleep 0.1", strays + "sleep 500")

    isolated, first, (_, environment), third, fourth = json.loads(ended.stdout)
    assert (isolated, first) == (False, [1, "/mnt/user-data/workspace\na skill"])
    assert [(tmp_path / chat / "outputs/f").read_text() for chat in "ab"] == ["a", "b"]
    assert "PATH=" in environment and "plain-looking-value" not in environment
    assert (third, fourth) == ([0, ""], [None, ""])
    assert [name, "500"] not in [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert "commands are not isolated" in ended.stderr
    assert "cannot keep a command from writing" in ended.stderr
    assert not (tmp_path / "a/workspace/written").exists()


def test_disk_and_memory_are_limited_here_too(workspace, tmp_path):
    fill = "touch {1..600}; sleep 30"
    take = (
        "for i in 1 2 3 4; do python -c 'import time; a = b\"x\" * (40 << 20); time.sleep(30)' & done; wait"
    )
    code = BOT.replace("SandboxLimits())", "SandboxLimits(disk_mb=2, memory_mb=96))")

    ended = bot(tmp_path, fill, take, code=code.replace("result.output", "result.limit"))

    _, disk, memory = json.loads(ended.stdout)
    assert disk[0] == 137 and "sandbox.disk_mb" in disk[1]
    assert memory[0] == 137 and "sandbox.memory_mb" in memory[1]


def test_a_folder_in_the_way_is_named(tmp_path):
    assert "mount nothing there" in bot(tmp_path, mnt=["--dir", "/mnt/user-data"]).stderr
