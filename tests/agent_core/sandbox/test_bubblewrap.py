"""What is particular to bubblewrap: the bot's Python, hidden paths, the two ways to start, and failures."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from agent_core.common.workspace import remove_tree
from agent_core.sandbox import SandboxLimits, SandboxUnavailableError, open_sandbox
from tests.agent_core.sandbox import bare_copy

CHECKOUT = Path(__file__).parents[3]
SITE = f"lib/{Path(sysconfig.get_path('stdlib')).name}/site-packages"
BOT = """
import asyncio, json, pathlib, sys
from agent_core.sandbox import SandboxLimits, SandboxUnavailableError, open_sandbox
from agent_core.common.workspace import Workspace
async def main(root, command, *hidden):
    try:
        sandbox = await open_sandbox("bubblewrap", SandboxLimits(), hidden=[*map(pathlib.Path, hidden)])
    except SandboxUnavailableError as error:
        return [None, str(error)]
    return [sandbox.toolbox, (await sandbox.run(Workspace(pathlib.Path(root), {}), command, 100)).output]
print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
"""

pytestmark = [pytest.mark.usefixtures("sandbox"), pytest.mark.parametrize("kind", ["bubblewrap"])]


@pytest.fixture
def checkout(tmp_path):
    folder = bare_copy.copy_to(tmp_path / "my checkout")
    for name in ("pyproject.toml", ".env"):
        (folder / name).touch()
    return folder


def run_in_bot(python, checkout, command, *hidden, env=None):
    """The toolbox and the command's output, from a bot that runs on another interpreter."""
    argv = [*python, "-c", BOT, checkout.with_name("chat"), command, *hidden]
    return json.loads(subprocess.check_output(argv, cwd=checkout, env=env))


def bwrap_or_else(tmp_path, monkeypatch, script):
    """Put a bwrap on PATH that runs `script`, and then the real one."""
    real = shutil.which("bwrap")
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize("layout", [".venv", ".", "../elsewhere", "copied", "user"])
def test_python_has_the_bots_packages_but_not_its_checkout(checkout, layout):
    prefix = checkout / layout
    if layout == "user":
        python, env = sys._base_executable, os.environ | {"PYTHONUSERBASE": str(prefix)}
    else:
        venv.create(prefix, symlinks=layout != "copied")
        python, env = prefix / "bin/python", None
    (prefix / SITE).mkdir(parents=True, exist_ok=True)
    (prefix / SITE / "xlrd.py").write_text("print('the bot\\'s own')")
    (prefix / SITE / "editable.pth").write_text(str(checkout))
    command = (
        f"python -c 'import xlrd'; python3 -V; cd {shlex.quote(str(checkout))} 2>&- && ls -d .env a* 2>&-"
    )
    toolbox, output = run_in_bot([python], checkout, command, env=env)
    assert output == f"the bot's own\nPython {sys.version.split()[0]}\n"
    assert toolbox == ["xlrd"] or (layout == "user" and "xlrd" in toolbox)


def test_hidden_paths_are_hidden_under_what_is_mounted(checkout):
    venv.create(checkout / ".venv", symlinks=True)
    site = checkout / ".venv" / SITE
    (site / "data").mkdir()
    for name, text in {"data/db": "secret", "config.yaml": "secret", "keys": "secret", "a": "shown"}.items():
        (site / name).write_text(text)
    (checkout / "link").symlink_to(site / "keys")
    hidden = [site / "data", site / "data/db", site / "config.yaml", "link", site / "absent", checkout]
    command = f"cd {shlex.quote(str(site))}; cat data/db config.yaml keys a 2>&-; mkdir data/x 2>&- && echo !"
    assert run_in_bot([checkout / ".venv/bin/python"], checkout, command, *hidden)[1] == "shown"


def test_a_checkout_under_a_mounted_folder_is_hidden_but_its_venv_works(checkout):
    user_site = checkout.with_name("user") / SITE  # stands for /usr, above /usr/src/chital
    user_site.mkdir(parents=True)
    checkout = checkout.rename(user_site / "chital")
    venv.create(checkout / ".venv", symlinks=True, system_site_packages=True)
    (checkout / ".venv" / SITE / "ours.py").write_text("print('imported')")
    env = os.environ | {"PYTHONUSERBASE": str(user_site.parents[2])}
    command = f"python -c 'import ours'; ls -A {checkout}"
    assert run_in_bot([checkout / ".venv/bin/python"], checkout, command, env=env)[1] == "imported\n.venv\n"


async def test_threads_and_process_pools_work_under_the_system_call_filter(run):
    code = "from concurrent.futures import ProcessPoolExecutor as P; print(*P(2).map(abs, [-1, -2]))"
    assert (await run(f"python -c '{code}'")).output == "1 2\n"


async def test_a_bwrap_without_sized_tmpfs_gets_fresh_scratch_on_disk(tmp_path, monkeypatch, workspace):
    old = 'case " $* " in *" --version "*) echo bubblewrap 0.6.1; exit;; *" --size "*) exit 1;; esac'
    bwrap_or_else(tmp_path, monkeypatch, old)
    sandbox = await open_sandbox("bubblewrap", SandboxLimits())
    command = "mkdir -m 0 /tmp/a /dev/shm/a && grep -o 'chital-[^/]*/scratch' /proc/self/mountinfo"
    for _ in range(2):
        result = await sandbox.run(workspace, command, 100)
        assert result.exit_code == 0
        assert [Path("/var/tmp", name).parent.exists() for name in result.output.split()] == [False, False]


async def test_a_missing_bwrap_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailableError, match="not installed"):
        await open_sandbox("bubblewrap", SandboxLimits())


async def test_a_failed_start_is_not_taken_for_a_failed_command(tmp_path, monkeypatch, workspace):
    bwrap_or_else(tmp_path, monkeypatch, f"test -e {tmp_path}/broken && echo 'bwrap: out of order' && exit 1")
    sandbox = await open_sandbox("bubblewrap", SandboxLimits())
    (tmp_path / "broken").touch()
    with pytest.raises(SandboxUnavailableError, match="out of order"):
        await sandbox.run(workspace, "true", 100)


async def test_limits_too_low_for_python_are_named():
    with pytest.raises(SandboxUnavailableError, match=r"sandbox\.memory_mb"):
        await open_sandbox("bubblewrap", SandboxLimits(memory_mb=1))


@pytest.mark.skipif(os.geteuid() != 0, reason="the suite is already running as an ordinary user")
@pytest.mark.heavy
@pytest.mark.timeout(600)
def test_everything_also_holds_for_an_ordinary_user():
    # The same interpreter, in a view of the machine where the closed folders above it are open.
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, CHECKOUT)})
    closed = sorted({above for path in needed for above in path.parents if not above.stat().st_mode & 1})
    view = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
    for path in sorted([*closed, *needed]):
        view += ["--dir", path.parent, *(["--tmpfs", path] if path in closed else ["--ro-bind", path, path])]
    user = ["setpriv", "--reuid=60705", "--regid=60705", "--clear-groups"]
    here = Path(__file__).parent
    tests = ["-m", "not heavy", f"--confcutdir={here.parent}", here.parent / "common/test_workspace.py"]
    tests += [here / f"test_{name}.py" for name in ("bubblewrap", "contract", "guard", "proxy")]
    home = Path(tempfile.mkdtemp(dir="/tmp"))
    os.chown(home, 60705, 60705)
    try:
        result = subprocess.run(
            [*view, *user, sys.executable, "-m", "pytest", "-qrs", "-pno:cacheprovider", *tests],
            cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "CI": os.environ.get("CI", "")},
            capture_output=True,
            text=True,
        )
    finally:
        remove_tree(home)
    assert result.returncode == 0, result.stdout + result.stderr
    if " skipped" in result.stdout:
        pytest.skip(result.stdout)
