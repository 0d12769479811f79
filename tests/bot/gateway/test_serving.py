"""The gateway as part of `chital run`, and the manual's example."""

import asyncio
import contextlib
import os
import re
import signal
import socket
import stat
from pathlib import Path

import aiohttp
import pytest

from bot.app import application
from bot.app.settings import load_settings
from bot.gateway import listener
from bot.settings import SettingsError
from tests.fakes.model import Reply, ToolCall
from tests.gateway import Api, shown
from tests.stage import ADMIN, ANA, CHITAL, results, script

MANUAL = Path(__file__).parents[3] / "docs/reference/api.md"


async def test_the_curl_example_works(stage, api):
    def total(request):
        rows = re.findall(r"north,(\d+)", results(request)[0])
        path, content = "/mnt/user-data/outputs/totals.csv", f"north,{sum(map(int, rows))}"
        write = ToolCall("write_file", {"path": path, "content": content})
        return Reply(tool_calls=[write, ToolCall("present_files", {"filepaths": [path]})])

    stage.model.respond = script(
        ToolCall("read_file", {"path": "/mnt/user-data/uploads/sales.csv"}), total, "Done."
    )
    (stage.folder / "sales.csv").write_text("north,1\nnorth,2\n")
    stage.env |= {"URL": api.url, "TOKEN": api.token}
    [example] = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)

    code, out, err = await stage.command("-ec", example, program="sh")

    assert (code, err) == (0, "")
    assert '"text":"Done."' in out
    assert (stage.folder / "totals.csv").read_text() == "north,3"


async def test_a_taken_port_is_named_and_the_channels_go_on_until_it_is_free(stage, monkeypatch, caplog):
    monkeypatch.setattr(listener, "RETRY_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as other:
        stage.env |= {"CHITAL_PORT": str(other.getsockname()[1]), "CHITAL_SANDBOX": "none"}
        with pytest.raises(SettingsError, match=r"another program has that port.*CHITAL_PORT"):
            async with application.running(load_settings(stage.env, stage.folder), []):
                pass
        await stage.start()
        assert await stage.ask(ANA, "hi") == "ok"
        assert "web: down" in await stage.ask(ADMIN, "/status")

    await stage.until(lambda: stage.app.gateway.url)
    async with Api.of(stage) as api:
        assert await api.using(None).get("/health") == {"status": "healthy"}
    assert caplog.text.count("another program has that port") == 1


@pytest.mark.heavy
async def test_alone_it_serves_the_gateway_and_a_run_outlives_a_kill(stage):
    reached = asyncio.Event()

    async def hang(request):
        reached.set()
        await asyncio.sleep(3600)

    stage.model.respond = hang
    stage.spawn(TELEGRAM_BOT_TOKEN="", CHITAL_SANDBOX="none")
    async with await Api.of_process(stage) as api:
        thread = await api.thread()
        receipt = await api.post(f"{thread}/messages", {"text": f"My token is {api.token}"})
        await reached.wait()
        await api.get(f"/api/nothing?token={api.token}", status=404)
    await stage.kill()
    assert api.token not in stage.log + stage.model.requests[0].text()
    assert stat.S_IMODE((stage.home / "api-token").stat().st_mode) == 0o600

    stage.model.respond = lambda request: "Resumed."
    (stage.folder / "bot.log").unlink()
    stage.spawn()
    async with await Api.of_process(stage) as again:
        assert again.token == api.token
        assert [message["text"] for message in shown(await again.follow(thread, receipt["cursor"]))] == [
            "Resumed."
        ]
        async with again.request("GET", f"{thread}/events"):
            assert await stage.kill(signal.SIGTERM) == 0


@pytest.mark.heavy
async def test_a_terminal_gets_the_sign_in_link(stage):
    ours, theirs = os.openpty()
    process = await asyncio.create_subprocess_exec(
        CHITAL, "run", cwd=stage.folder, env=stage.process_env(), stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    try:
        screen = b""
        while not (link := re.search(rb"(http://\S+)/#token=(\S+)\s", screen)):
            screen += await asyncio.to_thread(os.read, ours, 4096)
        async with Api(link[1].decode(), link[2].decode()) as api:
            assert (await api.get("/api/me"))["role"] == "admin"
    finally:
        process.kill()
        await process.wait()
        os.close(ours)


async def test_streams_end_when_the_bot_stops(stage, api):
    thread = await api.thread()
    async with (
        api.request("GET", f"{thread}/events") as stream,
        api.session.ws_connect(f"{api.url}{thread}/socket", headers={"X-Api-Key": api.token}) as socket,
    ):
        await stream.content.readuntil(b"\n\n")
        await socket.receive()

        await stage.restart()

        with contextlib.suppress(aiohttp.ClientPayloadError):
            await stream.read()
        assert stream.connection is None
        assert [frame async for frame in socket] == []
