"""What every kind of sandbox must do."""

import asyncio
import secrets
import socket
import sys
import tracemalloc
from pathlib import Path

import psutil

from agent_core.common.workspace import OUTPUTS_DIR, UPLOADS_DIR, WORKING_DIR, Workspace
from agent_core.sandbox import CommandResult


class Sleepers:
    """Background processes, some in sessions of their own, that the host can find by name."""

    def __init__(self):
        self.name = f"sleeper-{secrets.token_hex(8)}"
        one = f"bash -c 'exec -a {self.name} sleep 500'"
        self.start = f"trap '' TERM HUP; {one} & setsid {one} & (setsid {one} >/dev/null 2>&1 &);"

    def count(self):
        return sum(p.info["cmdline"] == [self.name, "500"] for p in psutil.process_iter(["cmdline"]))

    async def reach(self, count):
        async with asyncio.timeout(60):
            while self.count() != count:  # noqa: ASYNC110
                await asyncio.sleep(0.02)


def python(code):
    return f"python - <<'END'\n{code}\nEND"


async def test_output_is_interleaved_and_the_exit_code_kept(run):
    result = await run("echo one; echo two >&2; echo 三 >/dev/stderr; printf '\\xff'; exit 7")
    assert result == CommandResult(7, "one\ntwo\n三\n\ufffd", truncated=False)


async def test_a_command_starts_in_the_working_folder_with_utf8_and_a_user(run):
    result = await run("pwd; word=华东; echo ${#word}; whoami >/dev/null && test $UID != 0")
    assert (result.exit_code, result.output) == (0, f"{WORKING_DIR}\n2\n")


async def test_a_command_may_be_longer_than_an_argument(run):
    assert (await run(f"wc -c <<'END'\n{'x' * 1_000_000}\nEND")).output == "1000001\n"


async def test_odd_commands_end_with_a_code(run):
    for command in ["echo a\0b", "echo \ud800", "echo 'open", "kill -9 $$", "kill 0"]:
        assert (await run(command)).exit_code in range(256)


async def test_a_command_has_no_privilege_and_can_gain_none(run, workspace):
    result = await run(
        "grep -E '^(Cap(Prm|Eff)|NoNewPrivs)' /proc/self/status | cut -f2; touch made\n"
        "test -w /proc/sys/kernel/core_pattern && echo real root; unshare --user true; ls /proc/self/fd"
    )
    lines = result.output.splitlines()
    assert lines[:3] == ["0" * 16, "0" * 16, "1"]
    assert "Operation not permitted" in lines[3]
    assert lines[4:] == ["0", "1", "2", "3"]  # the last is the listing's own
    assert (workspace.root / "workspace/made").stat().st_uid != 0


async def test_scratch_space_is_fresh_for_each_command(run):
    for leave in ("mkdir /tmp/a; touch /tmp/a/b /dev/shm/b", "mkdir -p /tmp/a/b; chmod 0 /tmp/a"):
        assert (await run(leave)).exit_code == 0
        assert (await run("ls -d /tmp/a /dev/shm/b 2>&-")).output == ""


async def test_one_command_of_a_conversation_ends_without_ending_another(run, workspace):
    sleepers = Sleepers()
    task = asyncio.create_task(run(f"{sleepers.start} until test -e go; do sleep 0.02; done"))
    await sleepers.reach(3)
    assert (await run("true")).exit_code == 0
    assert sleepers.count() == 3
    await run("touch go")
    assert (await task).exit_code == 0


async def test_a_folder_that_is_replaced_or_made_later_is_seen(run, workspace):
    await run("touch old")
    workspace.root.rename(workspace.root.with_name("discarded"))
    assert (await run("touch new; ls")).output == "new\n"
    workspace.skills["custom"].mkdir()
    (workspace.skills["custom"] / "added").touch()
    assert (await run("ls /mnt/skills/custom")).output == "added\n"


async def test_commands_and_file_tools_can_change_each_others_files(run, workspace, tmp_path):
    (tmp_path / "download").write_text("up\n")
    (tmp_path / "download").chmod(0o600)
    upload = workspace.add_upload("a b.txt", tmp_path / "download")
    with workspace.open("made/by/tool", "wb") as file:
        file.write(b"tool\n")
    result = await run(
        f"set -e; echo more >>'{upload}'; cat '{upload}' >>made/by/tool; umask 077; mkdir {OUTPUTS_DIR}/new\n"
        f"cp made/by/tool {OUTPUTS_DIR}/new/file; rm -r made '{upload}'"
    )
    assert (result.exit_code, result.output) == (0, "")
    with workspace.open(f"{OUTPUTS_DIR}/new/file", "ab") as file:
        file.write(b"again\n")
    assert (await run(f"cat {OUTPUTS_DIR}/new/file")).output == "tool\nup\nmore\nagain\n"


async def test_the_next_command_works_after_one_wrecked_the_folders(run):
    wreck = f"cd ..; rmdir workspace uploads; ln -s /tmp workspace; chmod 0 {OUTPUTS_DIR} ."
    assert (await run(wreck)).exit_code == 0
    assert (await run(f"touch a {UPLOADS_DIR}/a {OUTPUTS_DIR}/a && pwd -P")).output == f"{WORKING_DIR}\n"


async def test_only_the_conversations_folder_and_scratch_space_are_writable(run):
    site = "$(python -c 'import xlrd; print(xlrd.__path__[0])')"
    folders = f"/ /usr /etc /dev /run /mnt/skills/public /mnt/skills/custom {site} /tmp /dev/shm ."
    result = await run(f"cat /mnt/skills/public/SKILL.md; for d in {folders}; do test -w $d && echo $d; done")
    assert result.output == "a skill/tmp\n/dev/shm\n.\n"


async def test_a_read_only_command_reads_the_folders_and_writes_only_scratch_space(sandbox, run, workspace):
    await run("echo kept >file")
    folders = f".. {UPLOADS_DIR} {WORKING_DIR} {OUTPUTS_DIR} /tmp"
    command = f"rm file 2>&-; cat file; for d in {folders}; do touch $d/new 2>&- && echo $d; done"
    assert (await sandbox.run(workspace, command, 100, read_only=True)).output == "kept\n/tmp\n"
    assert (await run("rm file")).exit_code == 0


async def test_a_read_only_command_reaches_not_even_an_allowed_host(limited, workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        host = f"127.0.0.1:{server.getsockname()[1]}"
        sandbox = await limited(allow_hosts=(host,))
        command = (
            f"exec 3<>/dev/tcp/127.0.0.1/3128; printf 'CONNECT {host} HTTP/1.0\r\n\r\n' >&3; head -1 <&3"
        )
        assert "200" in (await sandbox.run(workspace, command, 100)).output
        assert "Connection refused" in (await sandbox.run(workspace, command, 100, read_only=True)).output


async def test_conversations_share_nothing(sandbox, run, workspace):
    assert (await run("touch mine /tmp/mine /dev/shm/mine")).exit_code == 0
    other = Workspace(workspace.root.with_name("two"), {})
    result = await sandbox.run(other, f"find /mnt /tmp /dev/shm -name mine; test -e {workspace.root}", 100)
    assert (result.exit_code, result.output) == (1, "")


async def test_the_bots_environment_is_in_no_process(run, monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "plain-looking-value")
    output = (await run("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline")).output
    assert "PATH=" in output
    assert "plain-looking-value" not in output


async def test_a_server_on_the_host_cannot_be_reached(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        result = await run(f"echo hello >/dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert "Connection refused" in result.output


async def test_reading_input_returns_at_once(run):
    assert (await run("read x")).exit_code == 1


async def test_a_background_job_does_not_hold_or_outlive_the_command(run, workspace):
    sleepers = Sleepers()
    task = asyncio.create_task(run(f"{sleepers.start} until test -e go; do sleep 0.02; done"))
    await sleepers.reach(3)
    workspace.open("go", "wb").close()
    assert (await task).exit_code == 0
    assert sleepers.count() == 0


async def test_the_deadline_ends_children_and_keeps_partial_output(run):
    sleepers = Sleepers()
    result = await run(f"{sleepers.start} echo so far; wait", 3)
    assert result == CommandResult(None, "so far\n", truncated=False)
    assert sleepers.count() == 0


async def test_a_silent_job_completes(run):
    assert await run("exec >&- 2>&-; sleep 1; exit 3") == CommandResult(3, "", truncated=False)


async def test_cancelling_ends_every_process_before_it_returns(run):
    sleepers = Sleepers()
    task = asyncio.create_task(run(f"{sleepers.start} wait"))
    await sleepers.reach(3)
    while task.cancel():  # noqa: ASYNC110 (an impatient caller)
        await asyncio.sleep(0)
    assert task.cancelled()
    assert sleepers.count() == 0


async def test_cancelling_during_the_start_leaves_nothing(sandbox, run, workspace):
    descriptors = psutil.Process().num_fds()
    for delay in (0, 1, 2, 4, 8, 16, 32, 64):
        task = asyncio.create_task(run("sleep 500"))
        await asyncio.sleep(delay / 1000)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
    await sandbox.aclose()
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if str(workspace.root) in (p.info["cmdline"] or [])
    ]
    assert psutil.Process().num_fds() <= descriptors


async def test_killing_the_bot_ends_its_commands(sandbox, kind, workspace):
    sleepers = Sleepers()
    code = """
import asyncio, pathlib, sys
from agent_core.sandbox import SandboxLimits, open_sandbox
from agent_core.common.workspace import Workspace
async def main(kind, root, command):
    await (await open_sandbox(kind, SandboxLimits())).run(Workspace(pathlib.Path(root), {}), command, 100)
asyncio.run(main(*sys.argv[1:]))
"""
    arguments = ["-c", code, kind, workspace.root, f"{sleepers.start} wait"]
    bot = await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=Path(__file__).parents[3])
    try:
        await sleepers.reach(3)
    finally:
        bot.kill()
        await bot.wait()
    await sleepers.reach(0)


async def test_a_flood_of_output_keeps_head_and_tail_in_bounded_memory(limited, workspace):
    sandbox = await limited(output_mb=1)
    tracemalloc.start()
    try:
        result = await sandbox.run(workspace, "echo first; yes | head -c 20000000; echo last", 100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.truncated
    assert result.output.startswith("first\n")
    assert result.output.endswith("last\n")
    assert f"{20_000_011 - 2**20:,} bytes of output left out" in result.output
    assert peak < 10_000_000
    assert (await sandbox.run(workspace, "yes", 0.3)).exit_code is None


async def test_memory_and_file_size_are_limited(limited, workspace):
    sandbox = await limited(memory_mb=128, file_mb=1)
    allocate = "python -c 'bytearray({} << 20)'".format
    assert (await sandbox.run(workspace, allocate(32), 100)).exit_code == 0
    assert (await sandbox.run(workspace, f"ulimit -d unlimited; {allocate(200)}", 100)).exit_code != 0
    assert (await sandbox.run(workspace, "head -c 2M /dev/zero >big", 100)).exit_code != 0
    assert (workspace.root / "workspace/big").stat().st_size == 2**20


async def test_scratch_space_is_limited(limited, workspace):
    sandbox = await limited(memory_mb=64)
    for folder in ("/tmp", "/dev/shm"):
        result = await sandbox.run(workspace, f"head -c 65M /dev/zero >{folder}/f", 100)
        assert "No space left" in result.output


async def test_a_conversation_at_its_process_limit_does_not_starve_another(limited, workspace):
    sandbox = await limited(processes=20)
    fill = python("""
import os, subprocess, time
jobs = []
try:
    while len(jobs) < 40:
        jobs.append(subprocess.Popen(["sleep", "500"]))
except BlockingIOError:
    pass
print(len(jobs))
open("full", "w").close()
while os.path.exists("full"):
    time.sleep(0.02)
""")
    task = asyncio.create_task(sandbox.run(workspace, fill, 100))
    full = workspace.root / "workspace/full"
    while not (full.exists() or task.done()):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    other = await sandbox.run(Workspace(workspace.root.with_name("two"), {}), "echo fine | cat", 100)
    full.unlink()
    assert 10 < int((await task).output) < 20
    assert other.output == "fine\n"


async def test_many_busy_commands_run_at_once(kind, sandbox, workspace):
    many = 16 if kind == "bubblewrap" else 4  # containers are slow to start
    command = "for i in {1..30}; do sleep 500 & done; sleep 1; jobs -r | wc -l"
    spaces = [Workspace(workspace.root.with_name(f"chat-{number}"), {}) for number in range(many)]
    results = await asyncio.gather(*(sandbox.run(space, command, 100) for space in spaces))
    assert [result.output for result in results] == ["30\n"] * many


async def test_the_toolbox_works_under_the_default_limits(sandbox, run, workspace, missing):
    if len(sandbox.toolbox) < 8:
        missing("Install the toolbox extra: pip install '.[toolbox]'")
    result = await run(
        python(f"""
import deliverables, docx, matplotlib.font_manager, numpy, pandas, PIL.Image, pptx, pypdf, xlrd
table = pandas.DataFrame({{"region": ["east", "west", "east"], "sales": [1, 2, 4]}}).groupby("region").sum()
assert "NotoSansSC" in matplotlib.font_manager.findfont("Noto Sans SC")
table.plot.bar().figure.savefig("{OUTPUTS_DIR}/chart.png")
table.to_excel("sales.xlsx")
print(pandas.read_excel("sales.xlsx").sales.tolist(), (numpy.eye(300) @ numpy.eye(300)).trace())
""")
    )
    assert result.exit_code == 0, result.output
    assert result.output.endswith("[5, 2] 300.0\n")
    with workspace.open(f"{OUTPUTS_DIR}/chart.png", "rb") as file:
        assert file.read(4) == b"\x89PNG"
    assert list(workspace.root.glob(".cache/matplotlib/fontlist*.json"))
