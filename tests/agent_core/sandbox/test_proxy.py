"""Real commands reach loopback servers through the proxy. Names are looked up in a table, never in DNS."""

import asyncio
import base64
import os
import shlex
import socket
import ssl
import subprocess

import pytest
from aiohttp import web

from agent_core.common import ip_addresses
from agent_core.sandbox import ConnectionAttempt, proxy, proxy_upstream
from tests.fakes.server import LoopbackServer, until

# What the proxy decides does not depend on how the connection reached it.
once = pytest.mark.parametrize("kind", ["bubblewrap"])

CLIENT = """
import socket
def send(text):
    s = socket.create_connection(("127.0.0.1", 3128))
    s.sendall(text.replace("|", "\\r\\n").encode())
    return s
def ask(text):
    print(send(text).makefile().read())
"""


class Site(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.app.router.add_route("*", "/{path:.*}", self.answer)

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    async def answer(self, request):
        self.requests.append(request)
        return web.Response(body=await request.read() or b"hello")


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    asked, real = [], socket.getaddrinfo

    def look_up(host, *rest, **more):
        asked.append(host)
        if host.startswith("unknown."):
            raise socket.gaierror
        return real("127.0.0.1", *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return asked


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def seen():
    return []


@pytest.fixture
def python(limited, workspace, seen):
    async def witness(connection):
        seen.append(connection)

    async def python(allowed, code):
        sandbox = await limited(allow_hosts=tuple(allowed))
        result = await sandbox.run(workspace, f"python -c {shlex.quote(CLIENT + code)}", 60, witness)
        assert result.exit_code == 0, result.output
        return result.output

    return python


def get(authority):
    return f"ask('GET http://{authority}/ HTTP/1.1|Host: x||')\n"


def tunnel(authority):
    return f"ask('CONNECT {authority} HTTP/1.1|Host: x||GET / HTTP/1.1|Host: x|Connection: close||')\n"


async def test_with_no_hosts_there_is_no_proxy_and_no_environment_is_made(run):
    result = await run("env | grep -iE 'proxy|pip_'; ls -d /run/egress /mnt/user-data/.python 2>&-")
    assert result.output == ""


@pytest.mark.parametrize("ask", [get, tunnel])
async def test_only_the_listed_host_and_port_is_reached(python, site, seen, lookups, ask):
    async with Site() as other:
        asked = [("a.test", site.port), ("a.test", other.port), ("b.test", site.port)]
        output = await python([f"a.test:{site.port}"], "".join(ask(f"{host}:{port}") for host, port in asked))
    assert (output.count("hello"), len(site.requests), other.requests) == (1, 1, [])
    assert f"403 a.test:{other.port} is not in sandbox.allow_hosts" in output
    assert seen == [
        ConnectionAttempt(*to, how)
        for to, how in zip(asked, ["allowed", "unlisted", "unlisted"], strict=True)
    ]
    assert "b.test" not in lookups


@once
async def test_a_plain_connection_carries_one_request_to_the_host_that_was_judged(python, site):
    async with Site() as other:
        first = (
            f"POST http://a.test:{site.port}?q=1 HTTP/1.1|Host: b.test|Transfer-Encoding: chunked||2|hi|0||"
        )
        second = f"GET {other.url}/ HTTP/1.1|Host: b.test||"
        output = await python([f"a.test:{site.port}"], f"ask({first + second!r})")
    [request] = site.requests
    assert (request.host, request.path_qs, other.requests) == (f"a.test:{site.port}", "/?q=1", [])
    assert output.endswith("Connection: close\n\nhi\n")


async def test_large_bodies_pass_whole_and_the_commands_own_servers_stay_local(python, site, seen):
    code = f"""
import http.server, os, threading, urllib.request
body = os.urandom(3_000_000)
assert urllib.request.urlopen("http://a.test:{site.port}/", body).read() == body
own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.handle_request).start()
urllib.request.urlopen(f"http://localhost:{{own.server_port}}/").read()
"""
    await python([f"a.test:{site.port}"], code)
    assert len(seen) == 1


async def test_nonsense_and_an_unreachable_host_get_a_reason(python, site):
    code = "ask('hello||')\nask('GET / HTTP/1.1|Host: x||')\n" + get(f"u@a.test:{site.port}")
    output = await python(["unknown.test", f"a.test:{site.port}"], code + get("unknown.test"))
    assert (output.count("HTTP/1.1 400"), site.requests) == (3, [])
    assert "502 unknown.test is allowed, but the bot could not reach it" in output


@once
async def test_a_wildcard_does_not_lead_to_a_private_address_but_a_listed_name_may(python, site, seen):
    allowed = [f"*.a.test:{site.port}", f"named.a.test:{site.port}"]
    await python(allowed, get(f"x.a.test:{site.port}") + get(f"named.a.test:{site.port}"))
    assert [connection.verdict for connection in seen] == ["private", "allowed"]
    assert [request.url.host for request in site.requests] == ["named.a.test"]


@once
async def test_a_wildcard_connects_to_the_address_that_was_judged(python, site, lookups, monkeypatch):
    monkeypatch.setattr(ip_addresses, "is_public", lambda address: address.is_loopback)
    assert "hello" in await python([f"*.a.test:{site.port}"], tunnel(f"x.a.test:{site.port}"))
    assert lookups.count("x.a.test") == 1


async def test_behind_a_proxy_a_name_is_judged_by_its_address_or_else_by_its_form():
    assert await proxy_upstream.public_addresses("x.a.test", proxied=True) is None
    assert await proxy_upstream.public_addresses("unknown.a.internal", proxied=True) is None
    assert await proxy_upstream.public_addresses("unknown.a.test", proxied=True) == ["unknown.a.test"]
    assert await proxy_upstream.public_addresses("unknown.a.test", proxied=False) == []


async def test_connections_are_bounded_and_end_with_the_command(python, monkeypatch):
    monkeypatch.setattr(proxy, "MAX_CONNECTIONS", 2)
    ended = []

    async def hold(reader, writer):
        await reader.read()
        writer.close()
        ended.append(writer)

    async with await asyncio.start_server(hold, "127.0.0.1", 0) as server:
        target = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        code = f"""
import select
a, b, c = (send("CONNECT {target} HTTP/1.1|Host: x||") for _ in range(3))
assert b"200" in a.recv(99) and b"200" in b.recv(99)
assert not select.select([c], [], [], 0.3)[0]
a.close()
assert b"200" in c.recv(99)
"""
        await python([target], code)
        assert await until(lambda: len(ended) == 3, 60)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("account", ["", "bot:made%40up@"])
@once
async def test_the_bots_own_proxy_is_used_and_its_password_stays_out(python, site, monkeypatch, account):
    heads = []

    async def outer(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if heads[-1].startswith("CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")
        writer.close()

    async with await asyncio.start_server(outer, "127.0.0.1", 0) as server:
        monkeypatch.setenv("ALL_PROXY", f"http://{account}127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "direct.test")
        far, near = f"a.test:{site.port}", f"direct.test:{site.port}"
        code = get(far) + tunnel(far) + get(near) + "import os; print(os.environ)"
        output = await python([far, near], code)
    assert (output.count("proxied"), output.count("hello"), "made" in output) == (2, 1, False)
    assert heads[0].startswith(f"CONNECT {far} " if account else f"GET http://{far}/ ")
    assert [base64.b64encode(b"bot:made@up").decode() in head for head in heads] == [bool(account)] * 2


async def test_tls_trusts_the_operators_certificate_but_gets_no_key(python, site, tmp_path, monkeypatch):
    pem = tmp_path / "ours.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=a.test"
    made = await asyncio.to_thread(
        subprocess.run,
        [*make.split(), "-addext", "subjectAltName=DNS:a.test"],
        capture_output=True,
        check=True,
    )
    pem.write_bytes(made.stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    await web.TCPSite(site._runner, "127.0.0.1", 0, ssl_context=context).start()
    target = f"a.test:{site._runner.addresses[-1][1]}"
    code = f"""
import os, urllib.request
bundle = open(os.environ["SSL_CERT_FILE"]).read()
assert "PRIVATE" not in bundle and bundle.count("BEGIN") > 1
try:
    print(urllib.request.urlopen("https://{target}/").read())
except OSError as error:
    print(error)
"""
    assert "CERTIFICATE_VERIFY_FAILED" in await python([target], code)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert "hello" in await python([target], code)


async def test_what_a_command_leaves_on_its_path_has_no_part_in_starting_the_next(limited, workspace, site):
    sandbox = await limited(allow_hosts=(f"127.0.0.1:{site.port}",))
    leave = "cd ../.python/bin; for name in setpriv setsid bash; do ln -s /bin/false $name; done"
    assert (await sandbox.run(workspace, leave, 60)).exit_code == 0
    assert (await sandbox.run(workspace, "rm -r ../.python; touch ../.python", 60)).exit_code == 0
    assert (await sandbox.run(workspace, "python -c 'print(1)'", 60)).output == "1\n"
