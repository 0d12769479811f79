"""Builds the sandbox's Docker image from the Dockerfile beside this file."""

import asyncio
import hashlib
import io
import logging
import shlex
import tarfile
import threading
import time
from collections import deque
from concurrent.futures import Future
from pathlib import Path

from agent_core.sandbox.docker.engine import DockerEngine, translate_errors
from agent_core.sandbox.interface import SandboxUnavailableError

log = logging.getLogger(__name__)

FOLDER = Path(__file__).parent
LOG_INTERVAL_SECONDS = 10  # between lines of the log during one step

_FILES = ("Dockerfile", "requirements.txt")


class SandboxImage:
    """The sandbox's image. Its tag is a hash of its files, so an upgrade that changes them rebuilds it."""

    def __init__(self, engine: DockerEngine) -> None:
        digest = hashlib.sha256(b"".join((FOLDER / name).read_bytes() for name in _FILES))
        self.name = f"chital-sandbox:{digest.hexdigest()[:12]}"
        self.build_command = shlex.join(["docker", "build", "-t", self.name, str(FOLDER)])
        self.step = "starting"
        self._engine = engine

    async def build(self) -> None:
        """Build the image on a daemon thread, so that the bot need not wait for it at shutdown."""
        outcome: Future[None] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                self._build()
                outcome.set_result(None)
            except Exception as error:  # noqa: BLE001 (it is raised again on the loop)
                outcome.set_exception(error)

        log.info("Building the sandbox's image, %s. It takes a few minutes, once.", self.name)
        threading.Thread(target=work, name="image", daemon=True).start()
        await asyncio.wrap_future(outcome)
        log.info("The sandbox's image is built.")

    def _build(self) -> None:
        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as archive:
            for name in _FILES:
                archive.add(FOLDER / name, name)
        context.seek(0)
        recent: deque[str] = deque(maxlen=3)
        reported = 0.0
        with translate_errors():
            for event in self._engine.api.build(
                fileobj=context, custom_context=True, tag=self.name, forcerm=True, rm=True, decode=True
            ):
                if "error" in event:
                    detail = " ".join([*recent, event["error"]])[-600:]
                    raise SandboxUnavailableError(
                        f"The sandbox's image could not be built ({detail}). Docker must reach Docker Hub, "
                        f"Debian and PyPI once. The next command tries again, or run: {self.build_command}"
                    )
                words = (event.get(key, "") for key in ("stream", "status", "progress"))
                if not (line := " ".join(" ".join(words).split())[:200]):
                    continue
                recent.append(line)
                if new_step := line.startswith("Step "):
                    self.step = line.partition(" :")[0].lower()
                if new_step or time.monotonic() - reported > LOG_INTERVAL_SECONDS:
                    reported = time.monotonic()
                    log.info("Building the sandbox's image: %s", line)
