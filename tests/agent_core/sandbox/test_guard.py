"""One conversation cannot take the disk or the memory. Every command here would also end by itself."""

import asyncio
import signal
import sys
import time
from pathlib import Path

from agent_core.common import disk_space
from agent_core.common.disk_space import MB
from agent_core.common.lease_deadline import LeaseDeadline
from agent_core.sandbox import guard
from tests.agent_core.sandbox.test_contract import Sleepers, python


async def test_a_full_folder_stops_the_command_and_can_then_only_be_emptied(limited, workspace):
    sandbox = await limited(disk_mb=2)
    fills = {
        "large files": "for i in 1 2 3; do head -c 1M /dev/zero >$i; done",
        "empty files": "mkdir many; touch many/{1..600}",
        "a locked folder": "mkdir a; exec 3>a/1 4>a/2; chmod 0 a; yes | head -c 2M >&3; echo more >&4",
    }
    for name, fill in fills.items():
        result = await sandbox.run(workspace, f"{fill}; sleep 30", 100)
        assert result.exit_code == 137 and "2 MB of disk (sandbox.disk_mb)" in result.limit, name
        more = await sandbox.run(workspace, "echo more >more", 100)
        assert more.exit_code != 0 and "can still read and delete" in more.limit, name
        emptied = await sandbox.run(workspace, "sleep 0.1; chmod -R u+rwx .; rm -r *", 100)
        assert emptied.exit_code == 0 and "room again" in emptied.limit, name
    result = await sandbox.run(workspace, "head -c 1M /dev/zero >a; ln a b; ln a c; ln -s /usr d", 100)
    assert (result.exit_code, result.limit) == (0, "")


async def test_space_that_no_listing_shows_is_limited_too(limited, workspace):
    sandbox = await limited(disk_mb=2)
    hide = 'for i in 3 4 5; do eval "exec $i>f"; rm f; head -c 1M /dev/zero >&$i; done; sleep 30'
    assert "Deleted files count" in (await sandbox.run(workspace, hide, 100)).limit
    await sandbox.run(workspace, "touch f; fallocate --keep-size --length 8M f", 100)
    assert (workspace.root / "workspace/f").stat().st_blocks == 0


async def test_the_reserve_stops_a_command_that_is_within_its_cap(limited, workspace, monkeypatch):
    sandbox = await limited(reserve_mb=1)
    # This is a disk of 3 MB that holds only this folder.
    monkeypatch.setattr(guard, "free_bytes", lambda root: 3 * MB - disk_space.folder_size(root, 0))
    result = await sandbox.run(workspace, "head -c 2500K /dev/zero >f; sleep 30", 100)
    assert result.exit_code == 137 and "sandbox.reserve_mb" in result.limit
    assert (await sandbox.run(workspace, "sleep 0.1; rm f", 100)).exit_code == 0


async def test_memory_is_added_up_over_processes_and_shared_pages_count_once(limited, workspace):
    sandbox = await limited(memory_mb=96)
    many = (
        "for i in 1 2 3 4; do python -c 'import time; a = b\"x\" * (40 << 20); time.sleep(30)' & done; wait"
    )
    unnamed = "f = os.memfd_create('f')\nfor _ in range(128): os.write(f, bytes(1 << 20))\ntime.sleep(30)"
    for command in (many, python(f"import os, time\n{unnamed}")):
        assert "96 MB of memory together" in (await sandbox.run(workspace, command, 100)).limit
    forks = python("import os, time\na = b'x' * (40 << 20)\nos.fork(); os.fork(); time.sleep(0.3)")
    result = await sandbox.run(workspace, forks, 100)
    assert (result.exit_code, result.limit) == (0, "")


async def test_a_command_lasts_only_while_its_lease_is_renewed(sandbox, workspace, monkeypatch):
    monkeypatch.setattr(guard, "RENEW_SECONDS", 0.02)
    lease, sleepers = LeaseDeadline(time.monotonic() + 100), Sleepers()
    task = asyncio.create_task(sandbox.run(workspace, f"{sleepers.start} wait", 100, lease=lease))
    await sleepers.reach(3)
    lease.at = time.monotonic() + 0.2
    assert "lost its database" in (await task).limit
    assert sleepers.count() == 0


async def test_a_paused_bots_command_ends_with_the_lease(sandbox, kind, workspace):
    sleepers = Sleepers()
    code = """
import asyncio, pathlib, sys, time
from agent_core.common.workspace import Workspace
from agent_core.sandbox import SandboxLimits, open_sandbox
class AlwaysRenewed:
    at = property(lambda _: time.monotonic() + 2)
    seconds_left = lambda _: 2
async def main(kind, root, command):
    sandbox = await open_sandbox(kind, SandboxLimits())
    result = await sandbox.run(Workspace(pathlib.Path(root), {}), command, 100, lease=AlwaysRenewed())
    await sandbox.aclose()
    print(result.limit)
asyncio.run(main(*sys.argv[1:]))
"""
    arguments = ["-c", code, kind, workspace.root, f"sleep 2.2; {sleepers.start} wait"]
    bot = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=Path(__file__).parents[3], stdout=asyncio.subprocess.PIPE
    )
    try:
        await sleepers.reach(3)
        bot.send_signal(signal.SIGSTOP)
        await sleepers.reach(0)
    finally:
        bot.send_signal(signal.SIGCONT)
    assert b"was paused" in (await bot.communicate())[0]
