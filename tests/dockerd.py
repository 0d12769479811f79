"""A real Docker engine of the tests' own, with no network, and the sandbox's image built on it.

Nothing can be pulled, so the Dockerfile's base is made from this machine's files: a few programs, Python,
and the toolbox. Its pip finds every pin installed already, and its apt-get does nothing.
"""

import contextlib
import importlib.metadata
import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from importlib.util import cache_from_source
from pathlib import Path

import docker
import pytest

from agent_core.sandbox import egress
from agent_core.sandbox.docker.engine import CONVERSATION_LABEL, DockerEngine
from agent_core.sandbox.docker.image import FOLDER, SandboxImage

BASE = re.search(r"ARG BASE=(\S+)", (FOLDER / "Dockerfile").read_text())[1]
PROGRAMS = """
bash sh cat chmod cp cut env false find grep head id ln ls mkdir rev rm rmdir setsid sleep touch true unshare
wc whoami yes
"""

# For `kind`. The first test also waits for the image, which takes minutes on a loaded machine.
DOCKER = pytest.param("docker", marks=[pytest.mark.heavy, pytest.mark.timeout(400)])

_SHARED = pytest.StashKey()


class Dockerd:
    """`url` is for DOCKER_HOST, and `api` is a client. The folder holds sockets, so keep it short."""

    def __init__(self, folder):
        self.folder, self.socket = folder, folder / "docker.sock"
        self.url = f"unix://{self.socket}"
        self.api = self.process = None

    def start(self):
        folder = self.folder
        version = subprocess.check_output([program(), "--version"], text=True)
        old = int(re.search(r"\d+", version)[0]) < 23  # it would keep a key in /etc/docker
        (folder / "daemon.json").write_text(
            json.dumps({"deprecated-key-path": f"{folder}/key"} if old else {})
        )
        options = {"host": self.url, "config-file": folder / "daemon.json", "pidfile": folder / "pid"}
        options |= {"data-root": folder / "data", "exec-root": folder / "exec", "bridge": "none"}
        options |= dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), "false")
        argv = [program(), *(f"--{name}={value}" for name, value in options.items())]
        with (folder / "log").open("ab") as log:
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(docker.errors.DockerException):
                self.api = docker.APIClient(self.url)
                return
            time.sleep(0.05)
        raise AssertionError(f"dockerd did not start:\n{(folder / 'log').read_text()[-2000:]}")

    def stop(self):
        if self.api:
            self.clear()
            self.api.close()
        if self.process:
            self.process.terminate()
            self.process.wait()
        subprocess.run(["umount", self.folder / "exec/netns/default"], capture_output=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def clear(self):
        for container in self.api.containers(all=True):
            with contextlib.suppress(docker.errors.APIError):  # it is removing itself
                self.api.remove_container(container, force=True)

    def sandboxes(self, conversation=None):
        """The ids of their containers, running or not."""
        label = f"{CONVERSATION_LABEL}={conversation}" if conversation else CONVERSATION_LABEL
        return {container["Id"] for container in self.api.containers(all=True, filters={"label": label})}

    def build_image(self):
        """Sets `image` to the name under which the sandbox looks for it."""
        with (self.folder / "base.tar").open("w+b") as file:
            _write_base(file)
            file.seek(0)
            path = "ENV PATH=/usr/local/bin:/usr/bin:/bin"
            self.api.import_image_from_data(file, *BASE.split(":"), changes=[path])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DOCKER_HOST", self.url)
            engine = DockerEngine()
        with engine.api:
            image = SandboxImage(engine)
            image._build()  # an async test may be the first to ask, so no loop can be run here
        self.image = image.name


def program():
    return shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture
def dockerd(request, monkeypatch):
    """One engine for the whole run, which DOCKER_HOST names during this test. Its containers end with it."""
    if not program() or os.geteuid() != 0:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("Install dockerd (apt-get install docker.io), and run the tests as root")
    if not (engine := request.config.stash.get(_SHARED, None)):
        engine = Dockerd(Path(tempfile.mkdtemp(prefix="dockerd-", dir="/tmp")))
        request.config.add_cleanup(engine.stop)
        engine.start()
        engine.build_image()
        request.config.stash[_SHARED] = engine
    monkeypatch.setenv("DOCKER_HOST", engine.url)
    yield engine
    engine.clear()


def _write_base(file):
    python, stdlib = Path(sys._base_executable).resolve(), Path(sysconfig.get_path("stdlib"))
    site = subprocess.check_output(
        [python, "-Ic", "import site; print(site.getsitepackages()[0])"], text=True
    )
    site = Path(site.strip())
    unused = re.compile(r"/(site-packages|tests?|idlelib|lib2to3|tkinter|config-[^/]*)/|\.opt-\d\.pyc$")
    files = {path: path for path in stdlib.rglob("*.*") if not unused.search(str(path)[len(str(stdlib)) :])}
    files |= {Path(wheel): Path(wheel) for wheel in egress._pip_wheels()} | {python: python}
    files |= {Path("/bin", name): Path(shutil.which(name)) for name in PROGRAMS.split()}
    files |= {path: path for path in Path("/usr/lib/locale").glob("C.*/**/*")}
    for name in re.findall(r"(?m)^([\w-]+)==", (FOLDER / "requirements.txt").read_text()):
        for path in importlib.metadata.files(name):
            if not {"..", "tests"} & set(path.parts):
                files[site / path] = Path(path.locate())
                files[Path(cache_from_source(site / path))] = Path(cache_from_source(path.locate()))
    binaries = [path for path in files.values() if path.suffix == ".so" or path.parent.name == "bin"]
    needed = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    libraries = [Path(os.path.normpath(path)) for path in re.findall(r"(/\S+) \(0x", needed)]
    files |= {path: path for path in libraries if not any(part.endswith(".libs") for part in path.parts)}
    made = {"/bin/apt-get": "#!/bin/sh\n", site / "pip.pth": "\n".join(egress._pip_wheels())}
    made |= {"/etc/passwd": "root:x:0:0::/:/bin/bash\n"}
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for folder in sorted({above for path in files for above in path.parents[:-1]}):
            archive.addfile(_entry(folder, type=tarfile.DIRTYPE))
        archive.addfile(_entry("/tmp", type=tarfile.DIRTYPE, mode=0o1777))
        archive.addfile(_entry("/usr/local/bin/python3", type=tarfile.SYMTYPE, linkname=str(python)))
        for inner, path in files.items():
            if path.is_file():
                with path.open("rb") as source:
                    status = path.stat()
                    archive.addfile(_entry(inner, size=status.st_size, mtime=int(status.st_mtime)), source)
        for inner, text in made.items():
            archive.addfile(_entry(inner, size=len(text)), io.BytesIO(text.encode()))


def _entry(path, **more):
    entry = tarfile.TarInfo(str(path).lstrip("/"))
    for name, value in {"mode": 0o755, **more}.items():
        setattr(entry, name, value)
    return entry
