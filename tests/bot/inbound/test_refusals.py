"""Input just past a limit of docs/reference/limits.md, where the tests of that feature give none."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from agent_core.features.approvals import service as approval_service
from agent_core.settings.values import SettingsError
from bot.api import multipart
from bot.app.settings import load_settings
from bot.cli import backup
from bot.cli.backup import BackupError
from bot.common import api_tokens
from bot.features.alerts import routes as hook_route
from bot.features.team import token_command
from bot.gateway import server
from channels import terminal
from channels.errors import PermanentError
from channels.messages import Attachment
from tests.agent_core.agent.team import call, configure, task, team, turn
from tests.agent_core.features.alerts.monitoring import hooks, post
from tests.bot.cli.test_backup import SAMPLE, place
from tests.fakes.web import SEARCH_KEY, FakeSearch
from tests.gateway import Api
from tests.staff import rules, says
from tests.stage import ADMIN, ANA, results, script

MB = 2**20
TOO_MUCH = {
    "over 100 servers": {"mcpServers": {f"s{n}": {"command": "true"} for n in range(101)}},
    "over 200 runbooks": {"runbooks": {f"r{n}": {"command": ["true"]} for n in range(201)}},
    "over 1000 rules": {"policy": {"rules": [{"effect": "deny"}] * 1_001}},
    "10080 at most": {"policy": {"approval_minutes": 10_081}},
    "3600 seconds at most": {"runbooks": {"r": {"command": ["true"], "timeout": 3_601}}},
    "32 levels": {"a": json.loads("[" * 33 + "]" * 33)},
}


def test_too_many_settings_stop_the_start(stage):
    for words, config in TOO_MUCH.items():
        configure(stage, config)
        with pytest.raises(SettingsError, match=words):
            load_settings(stage.env, stage.folder)

    configure(stage, {})
    (stage.folder / "key").write_text("k" * (512 * 1024 + 1))
    with pytest.raises(SettingsError, match="larger than 512 KiB"):
        load_settings(stage.env | {"TAVILY_API_KEY_FILE": str(stage.folder / "key")}, stage.folder)


async def test_a_tool_tells_the_model_which_limit_it_has_passed(stage):
    far = f"{datetime.now(UTC) + timedelta(days=50 * 366 + 1):%Y-%m-%dT%H:%M}"
    cases = [
        (call("read_file", path="a/" * 2_048), "too long"),
        (call("str_replace", path="big", old_str="a", new_str="b"), "over 10 MB"),
        (call("view_image", image_path="big"), "over 10 MB"),
        (call("present_files", filepaths=["huge"]), "over 1024 MB"),
        (call("present_files", filepaths=["big"] * 21), "at most 20"),
        (call("write_todos", todos=[{"content": "x", "status": "pending"}] * 51), "at most 50"),
        (call("schedule", action="add", prompt="x" * 4_001, cron="0 9 * * *"), "at most 4000"),
        (call("schedule", action="add", prompt="x", cron="*/4 * * * *"), "at least 5 minutes"),
        (call("schedule", action="add", prompt="x", at=far), "50 years at most"),
        (call("web_search", query="q" * 401), "1 to 400 characters"),
        (call("web_search", query="deer"), "limit of 2 MB"),
        (call("ask_clarification", question="Which?", options=list("abcdefghijk")), "at most 10"),
    ]
    async with FakeSearch("tavily") as search:
        search.pages[search.path] = {"body": b" " * (2 * MB + 1)}
        stage.model.respond = script(call("write_file", path="big", content="a"), "done")
        await stage.start(CHITAL_SANDBOX="none", TAVILY_API_KEY=SEARCH_KEY, CHITAL_WEB_SEARCH_URL=search.url)
        await stage.ask(ANA, "prepare")
        [folder] = stage.home.glob("conversations/*/workspace")
        for name, size in {"big": 10 * MB + 1, "huge": 1_024 * MB + 1}.items():
            with (folder / name).open("wb") as sparse:
                sparse.write(b"\x89PNG\r\n\x1a\na")
                sparse.truncate(size)
        stage.model.respond = script(turn(*(each for each, _ in cases)), "done")
        assert "done" in await stage.ask(ANA, "work")

    told = results(stage.model.requests[-1])[-len(cases) :]
    assert [text for (_, words), text in zip(cases, told, strict=True) if words not in text] == []
    assert not stage.files(ANA) and not stage.rows("SELECT 1 FROM schedules")


async def test_too_much_to_approve_or_to_run_is_refused(stage, monkeypatch):
    monkeypatch.setattr(approval_service, "MAX_PENDING_APPROVALS", 1)
    monkeypatch.setattr("bot.features.runbooks.commands.MAX_UNFINISHED_RUNS", 1)
    book = {"command": ["echo", "{text}"], "parameters": {"text": {"pattern": ".+"}}}
    wide = book | {"command": ["echo", *["{text}"] * 6]}
    rules(stage, {"tool": "write_file", "effect": "ask"}, runbooks={"echo": book, "wide": wide})
    await stage.start(CHITAL_SANDBOX="none")

    stage.model.respond = script(call("write_file", path="a", content="x" * 12_000), "done")
    await says(stage, ANA, "work")
    assert "over 12,000 characters" in results(stage.model.requests[-1])[-1]

    steps = [call("write_file", path="a", content="x"), "done"]
    stage.model.respond = team([turn(task("a"), task("b")), "done"], a=steps, b=steps)
    assert (await says(stage, ANA, "work")).count("Approval #") == 1
    assert "waiting for approval already" in results(stage.model.requests[-1])[-1]

    assert "2,000 characters at most" in await says(stage, ANA, f"/run echo text={'x' * 2_001}")
    assert "12,000 characters at most" in await says(stage, ANA, f"/run wide text={'x' * 2_000}")
    assert "Approval #" in await says(stage, ANA, "/run echo text=one")
    assert "runbooks unfinished here" in await says(stage, ANA, "/run echo text=two")


async def test_the_api_refuses_what_is_too_large_too_many_or_too_slow(stage, monkeypatch):
    async def refusal(path, body=None, *, status, **how):
        return (await api.post(path, body, status=status, **how))["message"]

    async def stalled():
        yield b"--b\r\n"
        await asyncio.Future()

    configure(stage, {"hooks": hooks()})
    await stage.start(CHITAL_SANDBOX="none")
    async with Api.of(stage) as api:
        thread, names = await api.thread(), [f"{n}.txt" for n in range(51)]
        messages, uploads = f"{thread}/messages", f"{thread}/uploads"
        assert "200 characters" in await refusal("/api/threads", {"title": "x" * 201}, status=400)
        assert "1000" in (await api.get("/api/threads?limit=1001", status=400))["message"]
        key = {"Idempotency-Key": "k" * 201}
        assert "200 ASCII" in await refusal(messages, {"text": "hi"}, headers=key, status=400)
        assert "1,000 characters" in await refusal("/api/memory/facts", {"content": "x" * 1_001}, status=413)
        assert "50 uploads" in (await api.upload(uploads, dict.fromkeys(names, b"x"), status=413))["message"]

        for module in (api_tokens, token_command):
            monkeypatch.setattr(module, "MAX_TOKENS_PER_ISSUER", 0)
        assert "Revoke one" in await refusal("/api/tokens", {"role": "viewer"}, status=409)
        assert "Revoke one" in await stage.ask(ADMIN, f"/token {'a' * 40}")

        for module, name in (
            (server, "BODY_TIMEOUT_SECONDS"),
            (hook_route, "BODY_TIMEOUT_SECONDS"),
            (multipart, "READ_TIMEOUT_SECONDS"),
        ):
            monkeypatch.setattr(module, name, 0.05)
        form = {"Content-Type": "multipart/form-data; boundary=b"}
        for path in (messages, uploads):
            await refusal(path, data=stalled(), headers=form, status=408)
        await post(stage, data=stalled(), status=408)

        monkeypatch.setattr(server, "MAX_OPEN_REQUESTS", 1)
        async with api.request("GET", f"{thread}/events"):
            assert "Close some streams" in await refusal("/api/threads", status=429)
    assert not stage.rows("SELECT 1 FROM runs") and not list(stage.home.glob("sent/*"))


async def test_the_terminal_refuses_a_huge_file(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(1_024 * MB + 1)
    with pytest.raises(PermanentError, match="limit of 1024 MB"):
        await terminal.TerminalChannel("terminal", tmp_path).download(
            Attachment(name="huge", handle=str(tmp_path / "huge")), tmp_path / "copy"
        )


def test_a_restore_refuses_a_huge_row(tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "MAX_ROW_BYTES", 100)
    with pytest.raises(BackupError, match="damaged"):
        backup.restore(place(tmp_path / "new"), SAMPLE)
