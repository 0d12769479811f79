"""The embedded client, as a program would use it."""

import asyncio
import inspect
import json
import logging
import os
import re
import signal
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from aiohttp import web

import bot.client
from agent_core.common import proxies
from agent_core.runs import runner
from bot.client import (
    ApprovalRequired,
    AsyncChitalClient,
    ChitalClient,
    ChitalError,
    InvalidRequest,
    NotFound,
    RunFailed,
)
from tests.agent_core.agent.team import configure
from tests.e2e.test_network import certify
from tests.fakes.model import MODEL_NAME, Reply, ToolCall
from tests.fakes.proxy import FakeProxy
from tests.fakes.server import LoopbackServer
from tests.gateway import Api
from tests.staff import appoint, rules
from tests.stage import ANA, API_KEY, PATIENCE, last_said, results, script

MANUAL = (Path(__file__).parents[3] / "docs/reference/python.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
TOTALS = "/mnt/user-data/outputs/totals.csv"
WRITE = ToolCall("write_file", {"path": TOTALS, "content": "north,7\n"})
PRESENT = ToolCall("present_files", {"filepaths": [TOTALS]})
ENDLESS = Reply("word " * 2000, chunk_chars=50, chunk_delay=0.5)


@pytest.fixture(autouse=True)
def host(stage, monkeypatch):
    """This process is the user's program, with the stage's settings and no others."""
    stage.env["CHITAL_SANDBOX"] = "none"
    monkeypatch.setattr(os, "environ", stage.process_env())
    monkeypatch.chdir(stage.folder)


@pytest.fixture
async def client():
    async with AsyncChitalClient() as client:
        yield client


@pytest.fixture
async def operator(stage, monkeypatch):
    """A bot runs beside the client, and writing a file needs the approval of Ana, who is in its chat."""
    monkeypatch.setattr(runner, "SWEEP_INTERVAL_SECONDS", 0.1)
    rules(stage, {"tool": "write_file", "approvals": 1})
    await stage.start()
    await appoint(stage, {ANA: "operator"})


def echo(request):
    return f"You said {last_said(request)}"


def outcomes(stage):
    return [row[0] for row in stage.rows("SELECT outcome FROM runs ORDER BY id")]


async def closed():
    def join():
        for thread in threading.enumerate():
            if thread.name == "chital":
                thread.join(PATIENCE)
                assert not thread.is_alive()

    await asyncio.to_thread(join)


async def test_the_examples_in_the_manual(stage, capsys):
    async def example(number, *steps):
        stage.model.respond, names = script(*steps), {"input": lambda _: "yes"}
        await asyncio.to_thread(exec, EXAMPLES[number], names)
        names.clear()  # a client that is dropped closes
        await closed()
        return capsys.readouterr().out

    assert len(EXAMPLES) == 4
    (stage.folder / "sales.csv").write_text("north,3\nnorth,4\n")
    read = ToolCall("read_file", {"path": "/mnt/user-data/uploads/sales.csv"})
    assert await example(0, read, WRITE, PRESENT, "Summed.") == "Summed.\n"
    assert "north,4" in results(stage.model.requests[-1])[0]
    assert (stage.folder / "totals.csv").read_text() == "north,7\n"
    assert await example(1, Reply("Spots in the tall grass", chunk_chars=5)) == "Spots in the tall grass"
    rules(stage, {"tool": "write_file", "effect": "ask"})
    assert (await example(2, WRITE, "Opened.")).startswith("Opened.")
    assert re.fullmatch(r"[1-9]\d* tokens\n", await example(3, "Euros."))
    assert "I report in euros" in stage.model.requests[-1].text()


def test_the_manual_lists_exactly_what_is_public():
    names, methods = MANUAL.split("## Public names")[1].split("### ")[:2]
    assert sorted(re.findall(r"^\| `(\w+)`", names, re.MULTILINE)) == bot.client.__all__
    for kind in (ChitalClient, AsyncChitalClient):
        assert {name for name in dir(kind) if name[0] != "_"} == set(re.findall(r"`(\w+)\(", methods))
    assert inspect.signature(ChitalClient) == inspect.signature(AsyncChitalClient)


async def test_a_stream_and_its_thread_have_deerflows_shapes(stage, client):
    stage.model.respond = script(WRITE, PRESENT, "Summed.")
    events = [event async for event in client.stream("Sum it", thread_id="t")]
    call, result = (event.data for event in events[:2])
    assert call["tool_calls"] == [
        {"name": "write_file", "args": WRITE.arguments, "id": result["tool_call_id"]}
    ]
    assert [event.type for event in events[-3:]] == ["messages-tuple", "values", "end"]
    assert events[-2].data["artifacts"] == [TOTALS]
    assert (await client.get_thread("t"))["checkpoints"][0]["values"] == events[-2].data
    assert await client.get_artifact("t", TOTALS) == (b"north,7\n", "text/csv")

    stage.model.respond = script(ToolCall("ask_clarification", {"question": "Which year?"}))
    assert await client.chat("And the rest") == "Which year?"
    assert "Sum it" not in stage.model.requests[-1].text()
    listed = (await client.list_threads())["thread_list"]
    assert [thread["title"] for thread in listed] == ["And the rest", "Sum it"]
    assert (await client.list_threads(1))["thread_list"] == listed[:1]
    assert await client.get_thread("other") == {"thread_id": "other", "checkpoints": []}
    assert "/stop" in await client.chat("/help", thread_id="t")


async def test_a_calls_model_holds_for_that_call_alone(stage):
    models = [{"name": n, "model": f"{n}-1", "base_url": stage.model.base_url, "api_key": "k"} for n in "ab"]
    (stage.folder / "other.yaml").write_text(json.dumps({"models": models}))
    stage.model.respond = lambda request: request.body["model"]
    async with AsyncChitalClient("other.yaml", object(), model_name="a") as client:
        said = [await client.chat("Hi", thread_id="t", **how) for how in ({"model_name": "b"}, {})]
        assert said == ["b-1", "a-1"]
        assert (await client.get_model("b"))["model"] == "b-1" and await client.get_model("c") is None


async def test_files_and_skills(stage, client):
    (stage.folder / "a.txt").write_text("one")
    with pytest.raises(FileNotFoundError, match=r"^There is no file at ~draft\.txt"):
        await client.upload_files("t", ["a.txt", "~draft.txt"])
    assert await client.list_uploads("t") == {"files": [], "count": 0}
    files = (await client.upload_files("t", ["a.txt", stage.folder / "a.txt"]))["files"]
    assert [(file["filename"], file["size"]) for file in files] == [("a.txt", 3), ("a-2.txt", 3)]
    assert await client.get_artifact("t", files[1]["virtual_path"]) == (b"one", "text/plain")
    await client.delete_upload("t", "a.txt")
    assert await client.list_uploads("t") == {"files": files[1:], "count": 1}

    with zipfile.ZipFile("tea.skill", "w") as archive:
        archive.writestr("tea/SKILL.md", "---\nname: tea\ndescription: Makes tea\n---\nBoil water.")
    assert (await client.install_skill("tea.skill"))["skill_name"] == "tea"
    with pytest.raises(ValueError, match="already"):
        await client.install_skill("tea.skill")
    await client.install_skill("tea.skill", replace=True)
    tea = {"name": "tea", "description": "Makes tea", "license": None, "category": "custom", "enabled": False}
    assert await client.update_skill("tea", enabled=False) == await client.get_skill("tea") == tea
    assert (
        tea in (await client.list_skills())["skills"]
        and tea not in (await client.list_skills(True))["skills"]
    )
    assert await client.get_skill("coffee") is None


async def test_memory(client):
    def contents(memory):
        return [fact["content"] for fact in memory["facts"]]

    [fact] = (await client.create_memory_fact("I like tea"))["facts"]
    assert (await client.update_memory_fact(fact["id"], confidence=0.9))["facts"] == [fact]
    assert contents(await client.update_memory_fact(fact["id"], "I like coffee")) == ["I like coffee"]
    exported = json.loads(json.dumps(await client.export_memory()))
    assert contents(await client.clear_memory()) == []
    with pytest.raises(InvalidRequest, match="not memory"):
        await client.import_memory({"facts": [{"content": "Half"}, {"content": 7}]})
    exported["user"]["workContext"]["summary"] = "Runs a shop"
    await client.import_memory(exported)
    memory = await client.import_memory(exported)
    assert contents(memory) == ["Runs a shop", "I like coffee"]
    await client.delete_memory_fact(memory["facts"][0]["id"])
    assert contents((await client.get_memory_status())["data"]) == ["I like coffee"]


async def test_what_cannot_be_done_is_refused_with_a_public_error(stage, client):
    for name, value in {"agent_name": "x", "available_skills": set(), "middlewares": [1]}.items():
        with pytest.raises(InvalidRequest, match=name):
            ChitalClient(**{name: value})
    for kind, words, call in [
        (InvalidRequest, MODEL_NAME, lambda: client.chat("Hi", model_name="other")),
        (InvalidRequest, "user_id", lambda: client.chat("Hi", user_id="ana")),
        (InvalidRequest, "empty", lambda: client.chat(" ")),
        (InvalidRequest, "must be a str", lambda: client.chat(["Hi"])),
        (InvalidRequest, "thread's id", lambda: client.chat("Hi", thread_id="../t")),
        (InvalidRequest, "list of paths", lambda: client.upload_files("t", "a.txt")),
        (InvalidRequest, "regular file", lambda: client.upload_files("t", ["."])),
        (InvalidRequest, "lies under", lambda: client.get_artifact("t", "mnt/user-data/../../chital.db")),
        (InvalidRequest, "set_goal", lambda: client.set_goal("t", "Win")),
        (InvalidRequest, "mcpServers", lambda: client.update_mcp_config({})),
        (NotFound, "no skill", lambda: client.update_skill("coffee", enabled=True)),
        (NotFound, "no thread", lambda: client.wait("t")),
        (KeyError, "no fact", lambda: client.delete_memory_fact("fact_1")),
    ]:
        with pytest.raises(kind, match=words):
            await call()
    assert not stage.model.requests
    with pytest.raises(ChitalError, match="names no file"):
        ChitalClient("missing.yaml")
    os.environ["CHITAL_HOME"] = str(stage.home / "chital.db/below")
    with ChitalClient() as homeless, pytest.raises(ChitalError, match="CHITAL_HOME"):
        homeless.list_models()
    with pytest.raises(ChitalError, match="closed"):
        homeless.list_models()


async def test_a_run_without_an_answer_raises_and_the_log_holds_no_secret(stage, caplog):
    configure(stage, {"max_steps": 2})
    async with AsyncChitalClient() as client:
        stage.model.respond, seen = script(Reply("Incorrect API key", status=401)), []
        with pytest.raises(RunFailed, match="key") as raised:
            async for event in client.stream("Hi", thread_id="t"):
                seen.append(event.type)
        assert (raised.value.thread_id, raised.value.outcome, seen[-1]) == ("t", "failed", "values")
        stage.model.respond = script(WRITE)
        with pytest.raises(RunFailed) as raised:
            await client.chat("Go on for ever")
        assert raised.value.outcome == "limited"
        logging.getLogger("agent_core.llm").error("Sent %s", API_KEY, exc_info=OSError(API_KEY))
    assert "OSError: [redacted]" in caplog.text and API_KEY not in caplog.text


async def test_leaving_cancelling_and_closing_each_stop_the_run(stage, client):
    async def started():
        before, task = len(stage.model.requests), asyncio.create_task(client.chat("Talk", thread_id="t"))
        await stage.until(lambda: len(stage.model.requests) > before)
        return task

    stage.model.respond = lambda request: "Here." if last_said(request).endswith("Hello") else ENDLESS
    async for _ in client.stream("Talk", thread_id="t"):
        break
    assert await client.chat("Hello", thread_id="t") == "Here."
    (await started()).cancel()
    assert await client.chat("Hello", thread_id="t") == "Here."
    talking = await started()
    await client.chat("/stop", thread_id="t")
    with pytest.raises(RunFailed):
        await talking
    talking = await started()
    await client.close()
    with pytest.raises(ChitalError, match="closed"):
        await talking
    assert outcomes(stage) == ["stopped", "answered", "stopped", "answered", "stopped", "stopped"]


async def test_a_run_waits_for_an_operator_in_chat_and_outlasts_its_client(stage, operator):
    stage.model.respond = script(WRITE, "Written.")
    async with AsyncChitalClient() as first:
        await first.list_models()
        async with AsyncChitalClient() as second:
            with pytest.raises(ApprovalRequired) as raised:
                await second.chat("Write it", thread_id="t")
            [approval] = raised.value.approvals
            assert TOTALS in approval["shown"] and not approval["may_approve"]
            with pytest.raises(ApprovalRequired):
                await second.chat(f"/approve {approval['id']}", thread_id="t")
            with pytest.raises(InvalidRequest, match="Another process"):
                await first.chat("Me too", thread_id="t")
            waiting = asyncio.create_task(first.wait("t"))
            await first.list_threads()
        stage.telegram.say(ANA, f"/approve {approval['id']}")
        assert (await asyncio.wait_for(waiting, PATIENCE)).startswith("Written.")
        assert (await first.get_artifact("t", TOTALS))[0] == b"north,7\n"


async def test_a_denial_goes_on_to_an_answer_and_waiting_tells_of_a_further_approval(stage, operator, client):
    stage.model.respond = script(
        WRITE, ToolCall("write_file", {"path": TOTALS, "content": "again"}), "Gave up."
    )
    with pytest.raises(ApprovalRequired) as first:
        await client.chat("Write it", thread_id="t")
    waiting = asyncio.create_task(client.wait("t"))
    await client.list_threads()
    stage.telegram.say(ANA, f"/approve {first.value.approvals[0]['id']}")
    with pytest.raises(ApprovalRequired) as second:
        await asyncio.wait_for(waiting, PATIENCE)
    [approval] = second.value.approvals
    assert "again" in approval["shown"]
    assert (await client.chat(f"/deny {approval['id']}", thread_id="t")).startswith("Gave up.")
    assert (await client.get_artifact("t", TOTALS))[0] == b"north,7\n"


async def test_the_blocking_client_serves_threads_and_a_running_loop(stage):
    def leave_early():
        for _ in client.stream("Talk", thread_id="t0"):
            break
        return client.chat("bye", thread_id="t0")

    stage.model.respond = lambda request: ENDLESS if last_said(request) == "Talk" else echo(request)
    with ChitalClient() as client:
        assert client.get_model(MODEL_NAME)["name"] == MODEL_NAME  # on this running loop, as in a notebook
        calls = (asyncio.to_thread(client.chat, f"n{n}", thread_id=f"t{n % 2}") for n in range(4))
        assert await asyncio.gather(*calls) == [f"You said n{n}" for n in range(4)]
        assert (await asyncio.to_thread(leave_early)).endswith("bye")
    assert outcomes(stage)[-2:] == ["stopped", "answered"]
    await closed()


async def test_an_async_client_that_is_never_closed_serves_one_loop_after_another(stage):
    stage.model.respond, client = echo, AsyncChitalClient()
    for word in ("one", "two"):
        assert await asyncio.to_thread(asyncio.run, client.chat(word, thread_id="t")) == f"You said {word}"
    assert "You said one" in stage.model.requests[-1].text()


PROGRAM = """
import gc, logging, signal

def state():
    root = logging.getLogger()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    return root.level, root.handlers[:], handlers, gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()

gc.set_threshold(100_000)
signal.signal(signal.SIGINT, signal.default_int_handler)
before = state()
from bot.client import ChitalClient

client = ChitalClient()
print(client.chat("Run it", thread_id="shared"))
try:
    client.chat("Talk", thread_id="shared")
except KeyboardInterrupt:
    print(client.chat("Hello", thread_id="shared"))
assert state() == before
left_open = client.stream("Talk on", thread_id="shared")
next(left_open)
"""


@pytest.mark.heavy
async def test_a_program_beside_a_running_bot_survives_ctrl_c_and_exits_cleanly(stage, needs_sandbox):
    def respond(request):
        if last_said(request) == "Run it":
            return script(ToolCall("bash", {"command": "expr 6 '*' 7"}), lambda _: results(request)[0])(
                request
            )
        return "Here." if last_said(request).endswith("Hello") else ENDLESS

    stage.model.respond = respond
    stage.spawn(CHITAL_SANDBOX="bubblewrap", CHITAL_MISSPELT="is warned of, but only in the log")
    async with await Api.of_process(stage) as api:
        pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        program = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, env=stage.process_env(), **pipes
        )
        try:
            await stage.until(lambda: any(last_said(request) == "Talk" for request in stage.model.requests))
            stage.telegram.say(ANA, "Hello")
            await stage.sees(ANA, "Here.")
            program.send_signal(signal.SIGINT)
            out, err = await asyncio.wait_for(program.communicate(), PATIENCE)
        finally:
            if program.returncode is None:
                program.kill()
        assert (program.returncode, out.split(), err.decode()) == (0, [b"42", b"Here."], "")
        assert outcomes(stage) == ["answered", "stopped", "answered", "answered", "stopped"]
        assert (await api.ask("/api/threads/shared", "Hello"))[-1]["text"] == "Here."
    assert "Run it" in stage.model.requests[-1].text() and stage.texts(ANA) == ["Here."]
    assert not list((stage.home / "locks").glob("owner-*"))[1:]


async def test_nothing_is_traced_whatever_the_environment_says(stage):
    heard = []

    async def listen(request):
        heard.append(request.path)
        return web.json_response({})

    outside = LoopbackServer()
    outside.app.router.add_route("*", "/{path:.*}", listen)
    own = {
        "name": "a",
        "use": "langchain_openai.chat_models.base:BaseChatOpenAI",
        "model": "a",
        "api_key": "k",
    }
    configure(stage, {"models": [own | {"base_url": stage.model.base_url}]})
    stage.model.respond = script(WRITE, "Written.")
    program = "from bot.client import ChitalClient; print(ChitalClient().chat('Hi', model_name='a'))"
    async with outside:
        stage.env |= {"LANGSMITH_ENDPOINT": outside.url, "LANGSMITH_API_KEY": "made-up-tracing-key"}
        stage.env |= {"LANGSMITH_TRACING": "true", "LANGCHAIN_TRACING": "true"}
        code, out, err = await stage.command("-c", program, program=sys.executable)

    assert (code, out, heard) == (0, "Written.\n", []), err


@pytest.mark.parametrize(("api", "scheme"), [("chat", "socks5"), ("responses", "http")])
async def test_the_proxy_and_certificate_in_dotenv_apply_to_the_bot_alone(stage, api, scheme):
    await web.TCPSite(stage.model._runner, "127.0.0.1", 0, ssl_context=certify(stage.folder)).start()
    port = stage.model._runner.addresses[-1][1]
    os.environ.update(OPENAI_BASE_URL=f"https://127.0.0.1:{port}/v1", CHITAL_MODEL_API=api)
    os.environ["LANGCHAIN_HANDLER"] = "langchain"
    stage.model.respond, before = script(WRITE, "Written."), dict(os.environ)
    async with FakeProxy() as proxy:
        (stage.folder / ".env").write_text(f"ALL_PROXY={scheme}://{proxy.address}\nSSL_CERT_FILE=ours.pem")
        async with AsyncChitalClient() as client:
            assert await client.chat("Hi") == "Written."
            assert proxies.proxy_for_host("https", f"127.0.0.1:{port}") is None

    assert proxy.ports == {port}
    assert os.environ == before
