"""What a runbook's process is given, and that it ends."""

import os
import signal
from pathlib import Path

from agent_core.common.redaction import SecretRedactor
from agent_core.features.runbooks import process, supervisor
from agent_core.features.runbooks.invocation import RunbookInvocation
from agent_core.features.runbooks.settings import Runbook
from tests.agent_core.common.test_secret_shapes import IDS, TOKENS, WORD
from tests.fakes.server import until
from tests.stage import PATIENCE

SECRET = "made-up-secret-123456"


async def run(*command, **fields):
    async def witness(report):
        pass

    return await process.execute(
        RunbookInvocation(Runbook(name="x", command=command, **fields), {}), SecretRedactor([SECRET]), witness
    )


async def dies(pid):
    def dead():
        try:
            return ") Z" in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    return await until(dead, PATIENCE)


async def test_it_has_only_its_own_variables_and_they_are_redacted():
    report = await run("env", env={"A": "b", "B": SECRET, "C": "of-its-own"}, private={"of-its-own"})
    assert report.output == "A=b\nB=[redacted]\nC=[redacted]"


async def test_a_secret_that_nobody_configured_is_masked_by_its_shape():
    report = await run("echo", f"{IDS[0]} \033[1m{TOKENS[0]}\033[0m password={WORD}")
    assert report.output == f"{IDS[0]} [redacted] password=[redacted]"


async def test_a_child_that_keeps_the_pipe_open_is_ended_and_holds_nothing_up():
    report = await run("sh", "-c", "sleep 300 & echo $!; exit 3")
    assert (report.end, report.code) == ("exited", 3)
    assert await dies(report.output)


async def test_nor_does_a_daemon_which_is_left_alone(tmp_path):
    script = "setsid sh -c 'echo $$; touch up; exec sleep 300' & until [ -e up ]; do sleep 0.02; done"
    report = await run("sh", "-c", script, folder=tmp_path)
    os.kill(int(report.output), signal.SIGKILL)  # raises if it is gone
    assert report.succeeded


async def test_the_deadline_ends_it_with_a_child_that_ignores_sigterm():
    report = await run("sh", "-c", "(trap '' TERM; exec sleep 300) & echo $!; wait", timeout=1)
    assert report.end == "timed_out"
    assert await dies(report.output)


async def test_a_flood_is_bounded_and_no_secret_is_cut_in_two():
    script = f"printf '\\033[1mfirst\\377\\r\\n'; yes {SECRET} | head -n 400000; echo last"
    report = await run("sh", "-c", script)
    assert len(report.output) < 2 * supervisor.MAX_HEAD_TAIL_BYTES
    assert report.output.startswith("first\ufffd\n")
    assert report.output.endswith("last")
    assert all(line in "[redacted]" or line == "[…]" for line in report.output.splitlines()[1:-1])


async def test_a_program_that_cannot_start_says_why(tmp_path):
    assert (await run("./missing", folder=tmp_path)).output == "./missing: no such program"
    (tmp_path / "bare").write_text("no first line names a shell")
    (tmp_path / "bare").chmod(0o755)
    assert await run("./bare", folder=tmp_path) == process.RunbookResult(
        "unstarted", None, "Exec format error"
    )
