"""Start, kill, restart and weigh any bot, given its command line (POSIX only)."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Usage:
    """Totals over a process tree. CPU includes children that have ended and been waited for."""

    rss_mb: float
    pss_mb: float
    cpu_s: float
    processes: int
    files: int  # open ones, sockets included


class Bot:
    """A bot in its own process group. It inherits only PATH, so no key or proxy setting leaks in."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path) -> None:
        self.command, self.cwd, self.log = list(command), cwd, log
        self.env = {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", **env}
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        if self._process is not None:
            raise RuntimeError("already started; kill it first")
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.cwd,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def kill(self) -> None:
        """kill -9 the process group, then any descendant that had left the group."""
        if self._process is None:
            return
        tree = self._tree()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process = None

    def restart(self) -> None:
        self.kill()
        self.start()

    def usage(self, *, pss: bool = False) -> Usage:
        """PSS is slow to read and Linux only, so it is 0 unless asked for."""
        rss = shared_out = cpu = 0.0
        tree, files = self._tree(), 0
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                files += process.num_fds()
                times = process.cpu_times()
                cpu += times.user + times.system + times.children_user + times.children_system
                rss += process.memory_info().rss
                if pss:
                    shared_out += getattr(process.memory_full_info(), "pss", 0)
        return Usage(rss / 2**20, shared_out / 2**20, cpu, len(tree), files)

    def _tree(self) -> list[psutil.Process]:
        if self._process is None or not self.running:
            return []
        try:
            root = psutil.Process(self._process.pid)
            return [root, *root.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []


@dataclass(frozen=True)
class Launcher:
    """How to run one bot. Every string may hold ``{{placeholders}}``, which `Bench.stage` fills."""

    name: str
    command: list[str]
    env: dict[str, str]
    files: dict[str, str]  # path under the bot's home -> template text
    cwd: str
    directory: Path

    @classmethod
    def load(cls, path: Path) -> Launcher:
        spec, directory = json.loads(path.read_text()), path.resolve().parent
        files = {
            target: source if isinstance(source, str) else (directory / source["from"]).read_text()
            for target, source in spec.get("files", {}).items()
        }
        name, cwd = spec.get("name", path.stem), spec.get("cwd", "{{home}}")
        return cls(name, spec["command"], spec.get("env", {}), files, cwd, directory)

    def prepare(self, home: Path, log: Path, values: Mapping[str, str]) -> Bot:
        """Write the configuration files under ``home`` and return the bot, not yet started."""
        known = {**values, "home": str(home), "launcher_dir": str(self.directory)}

        def fill(template: str) -> str:
            return re.sub(r"\{\{(\w+)\}\}", lambda m: known[m[1]], template)

        home.mkdir(parents=True, exist_ok=True)
        for target, template in self.files.items():
            (home / target).parent.mkdir(parents=True, exist_ok=True)
            (home / target).write_text(fill(template))
        env = {"HOME": str(home), **{key: fill(value) for key, value in self.env.items()}}
        return Bot([fill(word) for word in self.command], env, Path(fill(self.cwd)), log)
