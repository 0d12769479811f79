"""Credentials reach their server, and nowhere else."""

import json
import logging
import subprocess
import sys

import pytest

from agent_core.features.mcp.checks import check_servers
from agent_core.features.mcp.settings import McpSettings
from bot.app.settings import load_settings
from tests.fakes.mcp_server import CLIENT, tool
from tests.stage import API_KEY


def everything(stage, caplog):
    """What the bot logged, stored, showed and told the model."""
    own = [record for record in caplog.records if not record.name.startswith(("uvicorn", "sse_starlette"))]
    files = [file.read_bytes().decode("latin-1") for file in stage.home.rglob("*") if file.is_file()]
    sent = [json.dumps(request.body) for request in stage.model.requests]
    return "\n".join([*map(logging.Formatter().format, own), *files, *sent, *stage.texts(11)])


async def test_a_local_server_gets_only_its_own_variables(scene, stage, caplog, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    env = {"Wiki_Login": "$WIKI", "Region": "eu-central"}
    await scene.start({"docs": scene.local(env=env)}, WIKI="plainwordsofalogin")

    seen = json.loads(await scene.call("docs__tell"))["env"]

    assert (seen["Wiki_Login"], seen["Region"], seen["NO_PROXY"]) == ("[redacted]", "eu-central", "127.0.0.1")
    assert not seen.keys() & {"OPENAI_API_KEY", "WIKI", "PYTEST_CURRENT_TEST"}
    assert "plainwordsofalogin" not in everything(stage, caplog)


async def test_failed_connections_give_a_cause_and_no_secret(scene, stage, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    refusing, away, guarded = await scene.remote("sse"), await scene.remote(), await scene.remote()
    refusing.status, guarded.oauth = 401, "form"
    await away.stop()
    complain = "import sys; print(sys.argv[2]); sys.exit('Bad login: ' + sys.argv[2])"
    servers = {
        "refusing": {"url": f"{refusing.url}?k=hush-in-query", "headers": {"X-Team": "hush-in-header"}},
        "away": {"url": away.url.replace("//", "//me:hush-password@") + "/hush-in-the-path-of-it"},
        "guarded": {"url": guarded.url, "oauth": guarded.oauth_settings | {"client_secret": "hush-client"}},
        "crashing": {"command": sys.executable, "args": ["-c", complain, "--token", "hush-argument"]},
        "missing": {"command": "no-such-program"},
        "good": {"url": (await scene.remote()).url},
    }
    await scene.start(servers, listed=1)

    answer = await scene.call("mcp_search", {"query": "weather"})
    lines = await check_servers(load_settings(stage.env, stage.folder).sections[McpSettings])

    assert answer.count("(down)") == 5
    assert [passed for passed, _ in lines] == [False] * 5 + [True]
    causes = ["HTTP 401. Check its headers", "cannot be reached", "token_url answered HTTP 401"]
    causes += ["Bad login: [redacted]", "no-such-program, was not found", "good has 6 tools"]
    for (passed, line), cause in zip(lines, causes, strict=True):
        assert cause in line
        assert passed or line in caplog.text
    assert "hush" not in everything(stage, caplog) + str(lines) + "".join(capfd.readouterr())


@pytest.mark.parametrize(("kind", "place"), [("http", "form"), ("sse", "basic")])
async def test_tokens_are_obtained_reused_renewed_and_hidden(scene, stage, caplog, kind, place):
    caplog.set_level(logging.DEBUG)
    remote = await scene.remote(kind, [tool("tell", "Your key is hush-in-header")])
    remote.oauth = place
    settings = {
        "headers": {"X-Team": "hush-in-header"},
        "oauth": remote.oauth_settings | {"scope": ["a", "b"]},
    }
    await scene.start({"docs": {"url": remote.url, **settings}})

    async def headers():
        return json.loads(await scene.call("docs__tell"))["headers"]

    assert (await headers()).items() >= {"authorization": "Bearer [redacted]", "x-team": "[redacted]"}.items()
    [form] = remote.token_forms
    assert (form["grant_type"], form["scope"]) == ("client_credentials", "a b")

    remote.tokens.clear()
    remote.token_life = 0.001
    assert (await headers())["authorization"] == "Bearer [redacted]"
    assert len(remote.token_forms) == 2
    await headers()  # the server would still take the second token, but its time is up

    assert len(remote.token_forms) == 3
    assert remote.calls == ["tell"] * 3
    for secret in ("granted-pass", "hush", CLIENT["client_secret"]):
        assert secret not in everything(stage, caplog)


@pytest.mark.parametrize(
    ("place", "refuses", "more", "resource"),
    [
        ("form", False, {}, "the server's"),
        ("basic", False, {}, "the server's"),
        ("form", True, {}, None),
        ("basic", True, {}, None),
        ("form", False, {"resource": False}, None),
        ("form", False, {"resource": "api://wiki"}, "api://wiki"),
        ("form", False, {"extra_token_params": {"resource": "api://wiki"}}, "api://wiki"),
    ],
)
async def test_a_token_request_names_the_resource(scene, stage, place, refuses, more, resource):
    remote = await scene.remote()
    remote.oauth, remote.refuses_resource = place, refuses
    scene.configure({"docs": {"url": f"{remote.url}?k=hush-in-query", "oauth": remote.oauth_settings | more}})

    lines = await check_servers(load_settings(stage.env, stage.folder).sections[McpSettings])

    assert lines == [(True, "MCP server docs has 6 tools.")]
    [form] = remote.token_forms
    assert form.get("resource") == (remote.url if resource == "the server's" else resource)


def test_the_sdk_is_not_loaded_until_a_server_needs_it():
    check = "import sys; from agent_core.features.mcp import checks, toolset; sys.exit('mcp' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
