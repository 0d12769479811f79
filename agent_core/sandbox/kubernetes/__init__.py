"""The Kubernetes sandbox: a pod for each conversation, beside the bot's own and on the same volume."""

import asyncio
import logging
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from agent_core.common.workspace import Workspace
from agent_core.sandbox import container_pool, environment, shared_mounts
from agent_core.sandbox.interface import Limits, Result, SandboxUnavailable, Witness
from agent_core.sandbox.kubernetes.api import Api, Credentials, Missing, Object
from agent_core.sandbox.kubernetes.pod import ENDED, Pod
from agent_core.sandbox.kubernetes.pod_template import INSTANCE, UNCLAIMED_SECONDS, Template

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 30.0


class Kubernetes:
    """Reads and writes the disk when it is made."""

    name = "kubernetes"
    isolated = True

    def __init__(self, api: Api, own: Object, limits: Limits, data: Path) -> None:
        self.toolbox = tuple(environment.TOOLBOX)  # what our image has, until the trial can tell
        self.allowed_hosts = limits.reachable
        self._api = api
        self._folder = (data / "sandbox").resolve()
        self._template = Template(own, self._folder, limits)
        self._pool = container_pool.Pool(self._start, limits)

    @classmethod
    async def open(cls, limits: Limits, data: Path | None) -> Self:
        """Has a pod admitted, as a dry run. A cluster that is full just now must not turn the shell off."""
        if not (limits.image and data):
            raise SandboxUnavailable(
                "The Kubernetes sandbox needs a data folder and an image. Build agent_core/sandbox/docker, "
                "push it to your registry, and name it in CHITAL_SANDBOX_IMAGE."
            )
        api = Api(await asyncio.to_thread(Credentials))
        try:
            sandbox = await asyncio.to_thread(cls, api, await _own_pod(api), limits, data)
            manifest = await asyncio.to_thread(sandbox._manifest, Workspace(sandbox._folder, {}), True)
            await api.call("POST", "pods", manifest, dryRun="All")
        except BaseException:
            await api.close()
            raise
        return sandbox

    async def run(
        self,
        workspace: Workspace,
        command: str,
        timeout: float,
        witness: Witness | None = None,
        *,
        read_only: bool = False,
    ) -> Result:
        return await self._pool.run(workspace, command, timeout, witness, read_only=read_only)

    async def serve(self) -> None:
        remedy = "Use an image with python3 and bash, and a volume that every node sees alike"
        try:
            self.toolbox = await environment.try_out(self._pool.run, remedy, self._folder)
        except SandboxUnavailable as error:
            log.warning("The sandbox's trial failed. %s", error)
        while True:
            await self._pool.reclaim(container_pool.IDLE_SECONDS)
            try:
                await self._remove_leftovers()
            except SandboxUnavailable as error:
                log.warning("Cannot remove leftover pods. %s", error)
            await asyncio.sleep(UPKEEP_SECONDS)

    async def aclose(self) -> None:
        await self._pool.close()
        await self._api.close()

    async def _start(self, workspace: Workspace, read_only: bool) -> Pod:
        return Pod(self._api, await asyncio.to_thread(self._manifest, workspace, read_only))

    def _manifest(self, workspace: Workspace, read_only: bool) -> Object:
        try:
            shared_mounts.create(self._folder)
            shown = shared_mounts.shown(self._folder, workspace, shared_mounts.copy_of_skills(self._folder))
        except OSError as error:
            raise shared_mounts.unwritable(error) from error
        return self._template.pod(workspace, shown, read_only)

    async def _remove_leftovers(self) -> None:
        """A running pod is some worker's, or is about to end by itself."""
        ours = f"{INSTANCE}={self._template.instance}"
        found = await self._api.call("GET", "pods", labelSelector=ours, fieldSelector="status.phase!=Running")
        for pod in found["items"]:
            age = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
            if pod["status"]["phase"] in ENDED or age.total_seconds() > UNCLAIMED_SECONDS:
                with suppress(Missing):
                    await self._api.call("DELETE", f"pods/{pod['metadata']['name']}")


async def _own_pod(api: Api) -> Object:
    name = os.environ.get("HOSTNAME") or socket.gethostname()
    try:
        return await api.call("GET", f"pods/{name}")
    except Missing:
        raise SandboxUnavailable(
            f"The Kubernetes sandbox needs the bot to run in the cluster, but the namespace {api.namespace} "
            f"has no pod called {name}. If the bot's pod has another name, put that in HOSTNAME."
        ) from None
