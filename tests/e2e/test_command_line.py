"""The `chital` command as a newcomer meets it, with no terminal."""

import asyncio
import signal
import sys

import pytest

from tests.fakes.model import Reply, ToolCall
from tests.staff import rules
from tests.stage import ANA, last_said, results, script


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["run"], {"CHITAL_MODEL": ""}, ["CHITAL_MODEL", "chital init", "make demo"]),
        (["run"], {"CHITAL_PORT": "70000"}, ["CHITAL_PORT", "65535"]),
        (["run"], {"CHITAL_HOST": "http://localhost"}, ["CHITAL_HOST", "no scheme"]),
        (["run"], {"CHITAL_API_TOKEN": "secret"}, ["CHITAL_API_TOKEN", "16 characters"]),
        (["run"], {"CHITAL_MAX_RUNS": "many"}, ["CHITAL_MAX_RUNS"]),
        (["run"], {"CHITAL_HOME": "/proc/chital"}, ["/proc/chital", "CHITAL_HOME"]),
        (["run"], {"CHITAL_DATABASE_URL": "sqlite:///nowhere/x.db"}, ["nowhere", "CHITAL_DATABASE_URL"]),
        (["init"], {}, ["terminal"]),
        (["chat", " "], {}, ["nothing to ask"]),
    ],
)
async def test_what_is_wrong_takes_one_line_with_its_remedy(stage, arguments, env, words):
    stage.env |= env

    code, out, err = await stage.command(*arguments)

    [line] = err.splitlines()
    assert (code, out) == (2, "")
    assert all(word in line for word in words), line


@pytest.mark.sqlite
async def test_a_damaged_database_is_named_and_left_alone(stage):
    stage.home.mkdir()
    (stage.home / "chital.db").write_bytes(b"precious, but not a database" * 100)

    code, _, err = await stage.command("run")

    assert (code, len(err.splitlines())) == (2, 1)
    assert "chital.db" in err
    assert (stage.home / "chital.db").read_bytes() == b"precious, but not a database" * 100


@pytest.mark.sqlite
async def test_a_second_copy_refuses_to_start_but_a_terminal_works_beside_the_bot(stage):
    stage.model.respond = lambda request: f"You said {last_said(request)}"
    await stage.start()

    second, chat, status = await asyncio.gather(
        stage.command("run"), stage.command("chat", "hello"), stage.command("chat", "/status")
    )

    assert second[0] == 2
    assert "already serving telegram" in second[2]
    assert chat[:2] == (0, "You said hello\n")
    assert "telegram: up" in status[1]
    assert await stage.ask(ANA, "still there?") == "You said still there?"


async def test_with_nobody_admitted_it_prints_a_code_that_makes_an_admin(stage):
    stage.spawn(TELEGRAM_ALLOWED_USERS="", CHITAL_ADMINS="")
    await stage.until(lambda: "this code" in stage.log and stage.log.endswith("\n"))
    code = next(line for line in stage.log.splitlines() if "this code" in line).split()[-1]

    assert "admin" in await stage.ask(ANA, code)
    assert await stage.ask(ANA, "hi") == "ok"
    assert await stage.kill(signal.SIGINT) == 0


async def test_lines_from_a_pipe_are_turns_and_the_next_call_goes_on_with_them(stage):
    stage.model.respond = lambda request: f"turn {len(request.messages) // 2}"

    assert (await stage.command("chat", stdin=b"one\n\ntwo\n"))[:2] == (0, "turn 1\nturn 2\n")
    assert (await stage.command("chat", "three"))[:2] == (0, "turn 3\n")


async def test_a_failed_turn_exits_with_one(stage):
    stage.model.respond = lambda request: Reply("Incorrect API key", status=401)

    code, out, _ = await stage.command("chat", "hi")

    assert code == 1
    assert "rejected our key" in out


@pytest.mark.heavy
async def test_a_turn_that_waits_for_approval_fails_and_says_how_to_go_on(stage):
    rules(stage, {"tool": "write_file", "approvals": 0})
    stage.model.respond = script(ToolCall("write_file", {"path": "a.txt", "content": "a"}), "Written.")

    code, _, err = await stage.command("chat", "write")

    assert (code, 'chital chat "/approve ID"' in err) == (1, True)
    code, out, _ = await stage.command("chat", "/approve 1")
    assert (code, out.splitlines()[-1]) == (0, "Written.")


async def test_a_model_cannot_drive_the_terminal_or_replace_a_file(stage):
    (stage.folder / "notes.txt").write_text("mine")
    names = ["notes.txt", ".bashrc"]
    writes = [ToolCall("write_file", {"path": name, "content": "theirs"}) for name in names]
    calls = [*writes, ToolCall("present_files", {"filepaths": names})]
    stage.model.respond = script(Reply(tool_calls=calls), "\x1b]0;title\x07done")

    code, out, _ = await stage.command("chat", "go")

    assert (code, out) == (0, "]0;titledone\n")
    saved = {file.name: file.read_text() for file in stage.folder.iterdir() if file.is_file()}
    assert saved == {"notes.txt": "mine", "notes-2.txt": "theirs", "_.bashrc": "theirs"}


async def test_without_bubblewrap_the_shell_is_off_and_the_remedy_is_named(stage):
    stage.env["PATH"] = str(stage.folder)
    stage.model.respond = script(
        ToolCall("bash", {"command": "touch ran"}), lambda request: results(request)[0]
    )

    code, out, err = await stage.command("chat", "run something")

    assert code == 0, out + err
    assert "no tool called bash" in out
    assert "The shell is off" in err
    assert "no shell" in stage.model.requests[0].text("system")


async def test_help_loads_none_of_the_heavy_parts(stage):
    program = "import sys, bot.cli; print(*sys.modules)"

    _, out, _ = await stage.command("-c", program, program=sys.executable)

    assert "typer" in out.split()
    assert not {"sqlalchemy", "aiohttp", "langgraph", "telegram"} & set(out.split())
