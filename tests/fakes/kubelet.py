"""A stand-in for a scheduler and a kubelet, behind a real API server. It needs root.

It really runs each sandbox's pod, in bubblewrap, with the pod's own command, user and mounts, and serves the
exec protocol. This machine's Python stands in for the image, and a network namespace for the NetworkPolicy.
"""

import asyncio
import contextlib
import json
import os
import signal
import ssl
from pathlib import Path
from subprocess import PIPE

import psutil
from aiohttp import web

from agent_core.sandbox import host_mounts
from tests.apiserver import CORE

_ENVIRONMENT = {"PATH": "/image:/usr/bin:/bin:/usr/sbin"}


class FakeKubelet:
    """`claims` gives each claim's folder. With `stuck`, a new pod gets that status and never runs."""

    def __init__(self, server, claims):
        self.server, self.claims = server, claims
        self.stuck = None
        self.enforces_policy = True
        self.started = []  # the pods, as the API server gave them
        self.processes = {}  # bwrap, by the pod's name
        self._seen = set()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/exec/chital/{pod}/sandbox", self._exec)
        self._runner = web.AppRunner(app, shutdown_timeout=1)
        await self._runner.setup()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.server.certificate, self.server.key)
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._runner.addresses[0][1]}},
        }
        self.server.create("/api/v1/nodes", {"metadata": {"name": "node"}, "status": status})
        self._syncing = asyncio.create_task(self._sync())
        return self

    async def __aexit__(self, *_):
        self._syncing.cancel()
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await self._syncing
        finally:
            for name in list(self.processes):
                await self.kill(name)
            await self._runner.cleanup()
            self.server.admin.delete("/api/v1/nodes/node")

    def report(self, name, status):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.server.admin.patch(f"{CORE}/pods/{name}/status", json={"status": status}, headers=headers)

    async def kill(self, name):
        if process := self.processes.get(name):
            with contextlib.suppress(psutil.Error, ValueError):
                self._first(name).send_signal(signal.SIGKILL)
            await process.wait()

    def _first(self, name):
        [first] = psutil.Process(self.processes[name].pid).children()
        return first

    async def _sync(self):
        while True:
            for name, pod in (await asyncio.to_thread(self.server.sandboxes)).items():
                process = self.processes.get(name)
                if "deletionTimestamp" in pod["metadata"]:
                    await self.kill(name)
                    self.server.admin.delete(f"{CORE}/pods/{name}", params={"gracePeriodSeconds": 0})
                elif name not in self._seen:
                    self._seen.add(name)
                    self.report(name, self.stuck or await self._run(name, pod))
                elif process and process.returncode is not None and pod["status"]["phase"] == "Running":
                    self.report(name, {"phase": "Failed" if process.returncode else "Succeeded"})
            await asyncio.sleep(0.05)

    async def _run(self, name, pod):
        self.server.create(
            f"{CORE}/pods/{name}/binding", {"metadata": {"name": name}, "target": {"name": "node"}}
        )
        self.started.append(pod)
        [container] = pod["spec"]["containers"]
        self.processes[name] = process = await asyncio.create_subprocess_exec(
            *("bwrap", "--unshare-pid", "--as-pid-1", *["--unshare-net"] * self.enforces_policy),
            *("--cap-add", "ALL", "--proc", "/proc", "--dev", "/dev", *self._mounts(pod, container)),
            *("--remount-ro", "/", "--chdir", "/", "sh", "-c", 'echo; exec "$@"', "-"),
            *_as_its_user(pod),
            *container["command"],
            stdout=PIPE,
            env=_ENVIRONMENT,
        )
        assert await process.stdout.readline()
        return {"phase": "Running"}

    def _mounts(self, pod, container):
        image = [*map(Path, host_mounts._SYSTEM), *host_mounts._python_paths()]
        arguments = host_mounts._layers({path: path.resolve() for path in image}, [])
        arguments += ["--dir", "/image", "--symlink", str(host_mounts._interpreter()), "/image/python3"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            volume, inner = volumes[mount["name"]], mount["mountPath"]
            arguments += ["--dir", str(Path(inner).parent)]
            if "emptyDir" in volume:
                arguments += ["--perms", "0777", "--tmpfs", inner]
            else:
                source = self.claims[volume["persistentVolumeClaim"]["claimName"]] / mount.get("subPath", "")
                arguments += ["--ro-bind" if mount.get("readOnly") else "--bind", str(source), inner]
        return arguments

    async def _exec(self, request):
        name = request.match_info["pod"]
        [pod] = [pod for pod in self.started if pod["metadata"]["name"] == name]
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        process = await asyncio.create_subprocess_exec(
            *("nsenter", f"--target={self._first(name).pid}", "--mount", "--pid", "--net", "--root", "--wd"),
            *_as_its_user(pod),
            *request.query.getall("command"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), PIPE),
            env=_ENVIRONMENT,
        )
        await socket.send_bytes(b"\1")  # as a kubelet announces the stream
        answering = asyncio.create_task(_answer(process, socket))
        try:
            async for message in socket:
                if message.data[0] == 0:
                    process.stdin.write(message.data[1:])
        finally:
            process.stdin.close()
            await answering
        return socket


def _as_its_user(pod):
    context = pod["spec"]["securityContext"]
    ids = f"--reuid={context['runAsUser']}", f"--regid={context['runAsGroup']}"
    return "setpriv", *ids, "--clear-groups", "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"


async def _answer(process, socket):
    async def relay(number, pipe):
        while data := await pipe.read(32768):
            with contextlib.suppress(OSError):
                await socket.send_bytes(number + data)

    await asyncio.gather(relay(b"\1", process.stdout), relay(b"\2", process.stderr))
    status = {"status": "Failure" if await process.wait() else "Success"}
    with contextlib.suppress(OSError):
        await socket.send_bytes(b"\3" + os.fsencode(json.dumps(status)))
    await socket.close()
