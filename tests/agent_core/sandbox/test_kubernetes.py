"""Our manifests and pods on a real API server, under our own role. The kubelet is a fake that runs them."""

import asyncio
import os
import socket
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from agent_core.common.data_folder import DataFolder
from agent_core.sandbox import (
    CommandResult,
    SandboxLimits,
    SandboxUnavailableError,
    container_pool,
    kubernetes,
    open_sandbox,
)
from agent_core.sandbox.kubernetes import pod as pods
from tests.apiserver import CORE, apiserver, manifests, pod_of  # noqa: F401
from tests.fakes.kubelet import FakeKubelet
from tests.fakes.model import ToolCall
from tests.stage import ANA, last_said, results, script

IMAGE = "registry.example.com/sandbox:1"

heavy = pytest.mark.heavy


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("HOSTNAME", "worker")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(pods, "POLL_SECONDS", 0.03)


@pytest.fixture
def server(request, tmp_path):
    """With the bot's own pod, which has its volume at tmp_path."""
    server = request.getfixturevalue("apiserver")
    own = pod_of("worker", "worker")
    own["spec"]["containers"][0]["volumeMounts"][0] |= {"mountPath": str(tmp_path), "subPath": tmp_path.name}
    own["spec"]["imagePullSecrets"] = [{"name": "registry"}]
    server.create(f"{CORE}/pods", own)
    server.kubeconfig(tmp_path / "kubeconfig", server.bot_token)
    return server


@pytest.fixture
async def node(server, tmp_path, missing):
    if os.geteuid() != 0:
        missing("Run the tests as root")
    async with FakeKubelet(server, {"chital-data": tmp_path.parent}) as kubelet:
        yield kubelet


@pytest.fixture
def home(tmp_path):
    return DataFolder(tmp_path / "data")


@pytest.fixture
async def opened(node, home):
    async def opened(data=home.root, **limits):
        sandbox = await open_sandbox("kubernetes", SandboxLimits(image=IMAGE, **limits), data=data)
        stack.push_async_callback(sandbox.aclose)
        return sandbox

    async with AsyncExitStack() as stack:
        yield opened


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


def sleepers(name):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == [name, "500"]]


def waiting(reason, message=""):
    status = {"name": "sandbox", "image": IMAGE, "imageID": "", "ready": False, "restartCount": 0}
    return {"containerStatuses": [{**status, "state": {"waiting": {"reason": reason, "message": message}}}]}


async def test_what_is_lacking_is_named_with_its_remedy(monkeypatch, home, tmp_path):
    with pytest.raises(SandboxUnavailableError, match="CHITAL_SANDBOX_IMAGE"):
        await open_sandbox("kubernetes", SandboxLimits(), data=home.root)
    (tmp_path / "kubeconfig").write_text("token: made-up-token: [")
    with pytest.raises(SandboxUnavailableError, match="correct KUBECONFIG") as refusal:
        await open_sandbox("kubernetes", SandboxLimits(image=IMAGE), data=home.root)
    assert "made-up-token" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    with pytest.raises(SandboxUnavailableError, match=r"pip install '\.\[kubernetes\]'"):
        await open_sandbox("kubernetes", SandboxLimits(image=IMAGE), data=home.root)


@heavy
def test_the_role_allows_only_restricted_pods_in_its_own_namespace(server):
    for component in ("bot", "worker"):
        server.create(f"{CORE}/pods", pod_of(component, f"{component}-1"))
    lax = {"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "lax", "image": IMAGE}]}}
    assert 'violates PodSecurity \\"restricted' in server.bot.post(f"{CORE}/pods", json=lax).text
    assert server.bot.get(f"{CORE}/pods").is_success
    for method, path in [
        ("GET", f"{CORE}/secrets"),
        ("GET", f"{CORE}/configmaps"),
        ("GET", f"{CORE}/pods/worker/log"),
        ("PUT", f"{CORE}/pods/worker"),
        ("PUT", CORE),
        ("POST", f"{CORE}/serviceaccounts/chital/token"),
        ("DELETE", f"{CORE}/persistentvolumeclaims/chital-data"),
        ("DELETE", "/apis/networking.k8s.io/v1/namespaces/chital/networkpolicies/chital-sandbox"),
        ("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/chital/rolebindings"),
        ("POST", "/api/v1/namespaces/default/pods"),
        ("GET", "/api/v1/nodes"),
    ]:
        response = server.bot.request(method, path, json={})
        assert (response.status_code, "cannot " in response.text) == (403, True), path


@heavy
async def test_a_conversation_keeps_one_confined_pod_with_the_usual_paths(opened, node, home):
    sandbox, chat = await opened(), home.workspace("one")
    home.skills.mkdir()
    (home.skills / "ours").touch()
    first = "pwd; whoami; echo 三 >&2; touch mine /tmp/scratch; ls /mnt/skills/custom; exit 7"
    assert await sandbox.run(chat, first, 60) == CommandResult(
        7, "/mnt/user-data/workspace\nsandbox\n三\nours\n", False
    )
    assert (chat.root / "workspace/mine").exists()
    assert await sandbox.run(chat, "echo so far; sleep 500 & wait", 1) == CommandResult(
        None, "so far\n", False
    )
    folders = "/ /mnt/skills/public /mnt/skills/custom /run/toolbox /tmp /dev/shm ."
    second = (
        f"ls /tmp; ls /mnt/skills/public/web-page/SKILL.md; wc -c <<'END'\n{'x' * 300_000}\nEND\n"
        "python -c 'import importlib.util as u; print(u.find_spec(\"deliverables\").origin)'\n"
        f"for d in {folders}; do touch $d/new 2>&- && echo $d; done"
    )
    assert (await sandbox.run(chat, second, 60)).output.split() == [
        *("/mnt/skills/public/web-page/SKILL.md", "300001", "/run/toolbox/deliverables/__init__.py"),
        *("/tmp", "/dev/shm", "."),
    ]
    [pod] = node.started
    assert (await sandbox.run(chat, "rm mine 2>&-; ls mine", 60, read_only=True)).output == "mine\n"
    assert (await sandbox.run(home.workspace("two"), "find /mnt -name mine", 60)).output == ""

    spec, [policy] = pod["spec"], [each["spec"] for each in manifests() if each["kind"] == "NetworkPolicy"]
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert not any("projected" in volume for volume in spec["volumes"])  # where a token would be
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert spec["containers"][0]["resources"]["limits"] == {"memory": "2Gi"}
    assert spec["imagePullSecrets"] == [{"name": "registry"}]


@heavy
async def test_allowed_hosts_go_through_the_bot_and_an_open_network_gets_no_command(
    opened, node, home, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        host = f"127.0.0.1:{ours.getsockname()[1]}"
        sandbox = await opened(allow_hosts=(host,))
        ask = f"exec 3<>/dev/tcp/127.0.0.1/3128; printf 'CONNECT {host} HTTP/1.0\r\n\r\n' >&3; head -1 <&3"
        assert "200" in (await sandbox.run(home.workspace("one"), ask, 60)).output
    node.enforces_policy = False
    monkeypatch.setattr(pods, "NETWORK_POLICY_WAIT_SECONDS", 0.3)
    with pytest.raises(SandboxUnavailableError, match=r"network-policy\.yaml"):
        await sandbox.run(home.workspace("two"), "touch ran", 60)
    assert not list(home.root.rglob("ran"))


@heavy
async def test_pods_are_capped_rebuilt_and_reclaimed_but_not_another_bots(
    opened, node, server, home, tmp_path, monkeypatch
):
    other = await opened(tmp_path / "other")
    await other.run(DataFolder(tmp_path / "other").workspace("chat"), "true", 60)
    [theirs] = server.sandboxes()
    await node.kill(theirs)  # so that only its owner tells it from a leftover

    sandbox = await opened(containers=2)
    for name in "abc":
        await sandbox.run(home.workspace(name), f"echo {name} >mine", 60)
    await until(lambda: len(server.sandboxes()) == 3)
    server.admin.delete(f"{CORE}/pods/{node.started[-1]['metadata']['name']}")
    await until(lambda: len(server.sandboxes()) == 2)
    assert (await sandbox.run(home.workspace("c"), "cat mine", 60)).output == "c\n"

    name = f"sleeper-{os.getpid()}"
    hang = f"setsid bash -c 'exec -a {name} sleep 500' & wait"
    for end in (lambda: node.kill(node.started[-1]["metadata"]["name"]), None):
        task = asyncio.create_task(sandbox.run(home.workspace("c"), hang, 60))
        await until(lambda: sleepers(name))
        if end:
            await end()
            assert "next command gets a new one" in (await task).output
        else:
            task.cancel()
            await asyncio.wait([task])
        assert not sleepers(name)

    monkeypatch.setattr(kubernetes, "CLEANUP_INTERVAL_SECONDS", 0.05)
    serving = asyncio.create_task(sandbox.serve())
    before = len(node.started)
    await until(lambda: len(node.started) > before)  # the trial's
    monkeypatch.setattr(container_pool, "MAX_IDLE_SECONDS", 0.5)
    await until(lambda: len(server.sandboxes()) <= 1)
    serving.cancel()
    await asyncio.wait([serving])
    assert list(server.sandboxes()) == [theirs]


@heavy
async def test_a_pod_that_does_not_start_gives_its_reason_and_is_removed(
    opened, node, server, home, monkeypatch
):
    sandbox, chat = await opened(), home.workspace("one")
    node.stuck = waiting("ContainerCreating")
    task = asyncio.create_task(sandbox.run(chat, "true", 60))
    await until(server.sandboxes)
    task.cancel()  # which must not wait for the pod
    await until(task.done)

    node.stuck = waiting("ErrImagePull", "manifest unknown")
    with pytest.raises(SandboxUnavailableError, match=r"ErrImagePull: manifest unknown.*imagePullSecrets"):
        await sandbox.run(chat, "true", 60)

    monkeypatch.setattr(pods, "START_TIMEOUT_SECONDS", 1.5)
    full = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes fit"}
    node.stuck = {"conditions": [full]}
    with pytest.raises(SandboxUnavailableError, match="Unschedulable: 0/3 nodes fit"):
        await sandbox.run(chat, "true", 60)

    node.stuck = waiting("ContainerCreating")
    task = asyncio.create_task(sandbox.run(chat, "true", 60))
    await until(server.sandboxes)
    [name] = server.sandboxes()
    about = {"metadata": {"name": name}, "involvedObject": {"name": name, "namespace": "chital"}}
    server.create(f"{CORE}/events", about | {"type": "Warning", "reason": "FailedMount", "message": "in use"})
    with pytest.raises(SandboxUnavailableError, match=r"FailedMount: in use.*ReadWriteMany"):
        await task
    assert not server.sandboxes()


@heavy
async def test_a_wrong_set_up_is_named_at_the_start(server, home, tmp_path, monkeypatch):
    async def refusal(data=home.root):
        with pytest.raises(SandboxUnavailableError) as raised:
            await open_sandbox("kubernetes", SandboxLimits(image=IMAGE), data=data)
        return str(raised.value)

    assert "one persistent volume claim" in await refusal(tmp_path.parent / "elsewhere")
    monkeypatch.setenv("HOSTNAME", "laptop")
    assert "no pod called laptop" in await refusal()
    server.kubeconfig(tmp_path / "kubeconfig", server.token("default"))
    assert "rbac.yaml" in await refusal()
    server.kubeconfig(tmp_path / "kubeconfig", "expired")
    assert "Check the token" in await refusal()


@heavy
async def test_a_killed_bots_pods_end_and_the_next_bot_removes_them(node, server, stage, tmp_path):
    stage.model.respond = script(
        lambda request: ToolCall("bash", {"command": last_said(request)}),
        lambda request: f"It said: {results(request)[-1]}",
    )
    cluster = {name: os.environ[name] for name in ("KUBECONFIG", "HOSTNAME")}
    stage.spawn(CHITAL_SANDBOX="kubernetes", CHITAL_SANDBOX_IMAGE=IMAGE, **cluster)
    name = f"sleeper-{stage.process.pid}"
    stage.telegram.say(ANA, f"echo kept >mine; setsid bash -c 'exec -a {name} sleep 500' & wait")
    await stage.until(lambda: sleepers(name))
    await stage.kill()
    await until(lambda: all(process.returncode is not None for process in node.processes.values()))
    assert not sleepers(name)
    left = {name for name, pod in server.sandboxes().items() if pod["spec"].get("nodeName")}

    stage.spawn()
    await stage.settled()
    assert "It said: kept" in await stage.ask(ANA, "cat mine")
    await until(lambda: not left & server.sandboxes().keys())
    assert await stage.kill(15) == 0
    await until(lambda: not server.sandboxes())
