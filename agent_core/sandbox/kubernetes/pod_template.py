"""Builds the manifest of a sandbox pod, with the volume and node selection of the bot's own pod."""

import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from agent_core.common.workspace import USER_DATA_DIR, Workspace
from agent_core.sandbox import container_pool
from agent_core.sandbox.host_mounts import VENV
from agent_core.sandbox.interface import SandboxUnavailableError
from agent_core.sandbox.kubernetes.api import KubernetesObject
from agent_core.sandbox.settings import SandboxLimits

INSTANCE_LABEL = "chital.instance"
CONVERSATION_ANNOTATION = "chital.conversation"
LABELS = {"app.kubernetes.io/name": "chital-sandbox"}  # the NetworkPolicy selects this
UNCLAIMED_SECONDS = 300  # a pod that no bot has entered ends by itself

_INHERITED = ("imagePullSecrets", "nodeSelector", "tolerations", "runtimeClassName")
# The first process. It exits, and ends the pod, when the exec server that connects to it exits.
# Commands are run by exec, since all that the first process prints goes to the node's logs.
_KEEPER = """\
import ctypes, socket, sys
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
server = socket.socket(socket.AF_UNIX)
server.bind("\\0" + sys.argv[1])
server.listen()
server.settimeout(float(sys.argv[2]))
server.accept()[0].recv(1)
"""


class PodTemplate:
    """Builds pod manifests. `folder` must be in the data folder, with no links in its path."""

    def __init__(self, own: KubernetesObject, folder: Path, limits: SandboxLimits) -> None:
        self._own, self._limits = own["spec"], limits
        self._claim, self._top, self._below = _volume(self._own, folder)
        # The same in every process that shares the data folder, wherever each has mounted it.
        self.instance = hashlib.sha256(f"{self._claim}/{self._sub_path(folder)}".encode()).hexdigest()[:16]

    def pod(
        self, workspace: Workspace, read_only_paths: Mapping[str, Path], read_only: bool
    ) -> KubernetesObject:
        """Return the manifest of a pod for this workspace. This reads the disk."""
        name, (user, group) = f"chital-sandbox-{secrets.token_hex(6)}", workspace.owner
        sizes = dict.fromkeys(container_pool.SCRATCH_PATHS, self._limits.memory_mb // 4) | {VENV: 64}
        scratch = {path: path.rpartition("/")[2] for path in sizes}
        mounts = [
            self._mount(USER_DATA_DIR, workspace.root, read_only),
            *(self._mount(inner, ours, True) for inner, ours in read_only_paths.items()),
            *({"name": volume, "mountPath": path} for path, volume in scratch.items()),
        ]
        volumes = [
            {"name": volume, "emptyDir": {"medium": "Memory", "sizeLimit": f"{sizes[path]}Mi"}}
            for path, volume in scratch.items()
        ]
        # No fsGroup: the kubelet would go through every conversation's files at each start.
        identity = {"runAsNonRoot": True, "runAsUser": user, "runAsGroup": group}
        spec = {
            "containers": [self._container(name, mounts)],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": self._claim}}, *volumes],
            "securityContext": {**identity, "seccompProfile": {"type": "RuntimeDefault"}},
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "sandbox",
            "dnsPolicy": "None",  # so that a look-up fails at once
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            **{key: self._own[key] for key in _INHERITED if key in self._own},
        }
        metadata = {
            "name": name,
            "labels": {**LABELS, INSTANCE_LABEL: self.instance},
            "annotations": {CONVERSATION_ANNOTATION: workspace.root.name},
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _container(self, name: str, mounts: list[KubernetesObject]) -> KubernetesObject:
        memory = self._limits.memory_mb
        return {
            "name": "sandbox",
            "image": self._limits.image,
            "command": ["python3", "-I", "-S", "-c", _KEEPER, name, str(UNCLAIMED_SECONDS)],
            "workingDir": "/",
            "volumeMounts": mounts,
            "resources": {
                "requests": {"cpu": "50m", "memory": f"{min(128, memory)}Mi"},
                "limits": {"memory": f"{memory}Mi"},
            },
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def _mount(self, inner: str, ours: Path, read_only: bool) -> KubernetesObject:
        sub_path = self._sub_path(ours.resolve())
        return {"name": "data", "mountPath": inner, "subPath": sub_path, "readOnly": read_only}

    def _sub_path(self, path: Path) -> str:
        if self._top not in path.parents:
            raise _unshared(path)
        return str(self._below / path.relative_to(self._top))


def _volume(spec: KubernetesObject, folder: Path) -> tuple[str, Path, PurePosixPath]:
    """Return the claim that holds `folder`, its mount path, and the sub-path that is mounted."""
    claims = {volume["name"]: volume.get("persistentVolumeClaim") for volume in spec.get("volumes", [])}
    mounts = [mount for container in spec["containers"] for mount in container.get("volumeMounts", [])]
    above = [mount for mount in mounts if folder.is_relative_to(mount["mountPath"])]
    mount = max(above, key=lambda mount: len(mount["mountPath"]), default=None)
    if not mount or mount.get("subPathExpr") or not (claim := claims.get(mount["name"])):
        raise _unshared(folder)
    return claim["claimName"], Path(mount["mountPath"]), PurePosixPath(mount.get("subPath", ""))


def _unshared(path: Path) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"Kubernetes cannot share {path} with a sandbox. Put all of CHITAL_HOME on one persistent volume "
        "claim of the bot's pod, mounted without subPathExpr."
    )
