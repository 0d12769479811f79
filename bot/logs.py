"""The log, on stderr, with secrets taken out of every line and traceback."""

import logging
import sys

from agent_core.redaction import Secrets


class _Handler(logging.Handler):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # sys.stderr is looked up each time, because a prompt replaces it to keep its own line intact.
            print(self._secrets.redact(self.format(record)), file=sys.stderr, flush=True)
        except (OSError, ValueError, TypeError):
            self.handleError(record)


def start(secrets: Secrets, *, quiet: bool) -> None:
    """`quiet` is for a terminal that is also the chat."""
    layout = "%(message)s" if quiet else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(handlers=[_Handler(secrets)], format=layout, level=logging.WARNING, force=True)
    for package in ("agent_core", "bot", "channels"):
        logging.getLogger(package).setLevel(logging.WARNING if quiet else logging.INFO)
