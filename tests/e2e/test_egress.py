"""Allowed hosts, from the settings to the audit trail, through the whole bot and the real sandbox."""

import io
import zipfile

import pytest
from aiohttp import web

from agent_core.settings.values import SettingsError
from agent_core.tools.builtin import shell
from bot.app.settings import load_settings
from tests.dockerd import DOCKER, dockerd  # noqa: F401
from tests.fakes.model import Reply, ToolCall
from tests.fakes.proxy import FakeProxy
from tests.fakes.server import LoopbackServer
from tests.stage import ANA, BEN, results, script

WHEEL = "greeting-1.0-py3-none-any.whl"
CONNECTIONS = "SELECT arguments, outcome FROM audit WHERE action = 'connect' ORDER BY id"

sandboxed = pytest.mark.usefixtures("needs_sandbox")


def wheel():
    info = "greeting-1.0.dist-info"
    files = {
        "greeting.py": "def main():\n    print('hello from the wheel')\n",
        # The toolbox has openpyxl and the index does not, so pip must see the toolbox.
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\nRequires-Dist: openpyxl\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greeting:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


class Index(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.app.router.add_get("/simple/greeting/", self.page)
        self.app.router.add_get(f"/{WHEEL}", self.file)

    @property
    def host(self):
        return self.url.removeprefix("http://")

    async def page(self, request):
        return web.Response(text=f'<a href="/{WHEEL}">{WHEEL}</a>', content_type="text/html")

    async def file(self, request):
        return web.Response(body=wheel())


@pytest.fixture
async def index():
    async with Index() as index:
        yield index


def runs(stage, command):
    stage.model.respond = script(Reply(tool_calls=[ToolCall("bash", {"command": command})]), "done")


async def bash(stage, chat, command):
    """What the model is given, and what the user is told."""
    runs(stage, command)
    answer = await stage.ask(chat, "work")
    return results(stage.model.requests[-1])[-1], answer


def fetch(index):
    """With bash alone, which is much cheaper than a Python."""
    request = f"GET {index.url}/simple/greeting/ HTTP/1.0\\r\\n\\r\\n"
    return f"exec 3<>/dev/tcp/127.0.0.1/3128; printf '{request}' >&3; cat <&3; "


@sandboxed
@pytest.mark.parametrize("kind", ["bubblewrap", DOCKER])
async def test_pip_installs_for_one_conversation_and_another_index_is_refused(stage, index, kind, request):
    stage.env["CHITAL_SANDBOX"] = kind
    if kind == "docker":
        request.getfixturevalue("dockerd")
    (stage.folder / "config.yaml").write_text(f"sandbox:\n  pip_index_url: {index.url}/simple/\n")
    await stage.start()

    output, answer = await bash(stage, ANA, "pip install greeting && greet")
    assert output.endswith("Successfully installed greeting-1.0\nhello from the wheel\n")
    assert answer == "done"
    assert f"can reach only {index.host}" in stage.model.requests[-1].messages[0]["content"]
    assert stage.rows(CONNECTIONS) == [(index.host, "allowed")] * 2

    await stage.restart()
    output, _ = await bash(stage, ANA, "greet && python -c 'import greeting, openpyxl; greeting.main()'")
    assert output == "hello from the wheel\n" * 2

    async with Index() as other:
        output, answer = await bash(
            stage, BEN, f"greet; python -m pip install -i {other.url}/simple greeting"
        )
    assert "greet: command not found" in output
    assert "No matching distribution" in output
    assert f"adding {other.host} to sandbox.allow_hosts in config.yaml" in output
    assert f"add {other.host} to sandbox.allow_hosts in config.yaml" in answer
    assert (other.peers, stage.rows(CONNECTIONS)[2:]) == (set(), [(other.host, "refused")])


@sandboxed
async def test_very_many_connections_are_folded_and_a_stop_loses_none(stage, index, monkeypatch):
    monkeypatch.setattr(shell, "MAX_AUDITED_CONNECTIONS", 2)
    monkeypatch.setattr(shell, "MAX_COUNTED_HOSTS", 1)
    await stage.start(CHITAL_SANDBOX_ALLOW_HOSTS=index.url)
    async with Index() as other:
        runs(stage, fetch(index) * 5 + fetch(other) * 2 + "touch fetched; sleep 600")
        stage.telegram.say(ANA, "work")
        await stage.until(lambda: any(stage.home.rglob("fetched")))
    assert stage.rows(CONNECTIONS) == [(index.host, "allowed")] * 2

    await stage.ask(ANA, "/stop")

    await stage.until(lambda: len(stage.rows(CONNECTIONS)) == 4)
    folded = [(f"{index.host} (3 more)", "allowed"), ("other hosts (2 more)", "refused")]
    assert stage.rows(CONNECTIONS)[2:] == folded


@sandboxed
async def test_the_way_out_may_be_a_socks_proxy(stage, index, monkeypatch):
    async with FakeProxy() as outer:
        await stage.start(CHITAL_SANDBOX_ALLOW_HOSTS=index.host)
        monkeypatch.setenv("HTTP_PROXY", f"socks5://{outer.address}")
        monkeypatch.setenv(
            "NO_PROXY", ",".join(s.url.removeprefix("http://") for s in (stage.model, stage.telegram))
        )
        output, _ = await bash(stage, ANA, fetch(index))
        await stage.stop()
    assert WHEEL in output
    assert index.peers and index.peers <= outer.own_ports


@pytest.mark.parametrize(
    ("yaml", "variable"),
    [
        ("[A.example, 'https://b.example:8443/simple', '*.c.example', '[::1]:81']", ""),
        ("[overridden.example]", '["a.example"， b.example:8443 *.c.example;[::1]:81]'),
    ],
)
def test_hosts_are_read_as_people_write_them(tmp_path, yaml, variable):
    (tmp_path / "config.yaml").write_text(f"sandbox:\n  allow_hosts: {yaml}\n")
    found = load_settings({"CHITAL_HOME": str(tmp_path), "CHITAL_SANDBOX_ALLOW_HOSTS": variable}, tmp_path)
    assert found.sandbox_limits.allow_hosts == ("a.example", "b.example:8443", "*.c.example", "[::1]:81")
    assert ["The whole host is allowed" in warning for warning in found.warnings] == (
        [] if variable else [True]
    )


@pytest.mark.parametrize("name", ["CHITAL_SANDBOX_ALLOW_HOSTS", "CHITAL_SANDBOX_PIP_INDEX_URL"])
def test_a_password_in_an_address_is_refused_and_not_repeated(tmp_path, name):
    with pytest.raises(SettingsError, match=f"{name} .* no user name or password") as raised:
        load_settings({"CHITAL_HOME": str(tmp_path), name: "https://me:made-up@a.example/simple"}, tmp_path)
    assert "made-up" not in str(raised.value)
