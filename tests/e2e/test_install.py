"""Chital as others install it: into a clean environment outside the checkout. This uses the package index."""

import asyncio
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from scripts import set_up
from tests.demo import REQUEST, SALES, analyst
from tests.fakes.model import ToolCall
from tests.stage import results, script

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("needs_sandbox"), pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def uv():
    if not (set_up.UV.exists() and (set_up.ROOT / ".git").exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Run this through `make test-heavy`, in a git clone."
        )
    env = set_up.uv_environment(set_up.pip_settings([set_up.PYTHON, "-m", "pip"]))
    env.setdefault("UV_INDEX_STRATEGY", "unsafe-first-match")  # look in every index, as pip would

    def run(*arguments):
        done = subprocess.run([set_up.UV, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


def wheel(uv, folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, set_up.ROOT)
    [file] = folder.glob("*.whl")
    with zipfile.ZipFile(file) as archive:
        top = {name.split("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert top == {"agent_core", "bot", "channels"}
    return file.as_uri()


def repository(uv, folder):
    return f"git+{set_up.ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
async def test_it_does_the_main_job(stage, uv, source, tmp_path_factory):
    place = tmp_path_factory.mktemp("installed")
    venv, pins = place / "venv", place / "pins.txt"
    # The pinned versions, without their hashes, which would demand one for Chital too.
    lines = (set_up.PINS / "run.txt").read_text().splitlines()
    pins.write_text("\n".join(line.removesuffix("\\") for line in lines if "==" in line))

    def install():
        uv("venv", "--python", set_up.PYTHON, venv)
        uv("pip", "install", "--python", venv, "-c", pins, f"chital[toolbox] @ {source(uv, place)}")

    await asyncio.to_thread(install)
    skill = ToolCall("bash", {"command": "cat /mnt/skills/public/data-analysis/SKILL.md"})
    main_job, read_skill = analyst(), script(skill, lambda request: results(request)[-1])

    stage.model.respond = main_job
    code, out, err = await stage.command(
        "chat", REQUEST, "--file", SALES, "--out", "out", program=venv / "bin/chital"
    )

    assert code == 0, err
    assert "4,190.50" in out
    assert openpyxl.load_workbook(stage.folder / "out/sales-by-region.xlsx").active["B2"].value == 4190.5

    migrations = (
        "from agent_core.common.bundled import MIGRATIONS_DIR as m; print(*m.glob('versions/0001*.py'))"
    )
    assert (await stage.command("-c", migrations, program=venv / "bin/python"))[1].startswith(str(venv))

    stage.model.respond = read_skill
    assert (
        "name: data-analysis"
        in (await stage.command("chat", "show the skill", program=venv / "bin/chital"))[1]
    )
