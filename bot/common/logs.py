"""Sets up logging to stderr, with secrets removed from every line and traceback."""

import json
import logging
import sys
from datetime import UTC, datetime

from agent_core.common.log_context import run_id
from agent_core.common.redaction import SecretRedactor


class _RedactingHandler(logging.Handler):
    def __init__(self, secrets: SecretRedactor, *, as_json: bool) -> None:
        super().__init__()
        self._secrets, self._as_json = secrets, as_json

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self._secrets.redact(self.format(record))  # before JSON escapes could hide a secret
            # sys.stderr is looked up each time, because a prompt replaces it to keep its own line intact.
            print(_json(record, text) if self._as_json else text, file=sys.stderr, flush=True)
        except (OSError, ValueError, TypeError):
            self.handleError(record)


def start(secrets: SecretRedactor, *, quiet: bool, as_json: bool = False) -> None:
    """Install the log handler. `quiet` shows only warnings, for a terminal that is also the chat."""
    layout = "%(message)s" if quiet or as_json else "%(asctime)s %(levelname)s %(message)s"
    handler = _RedactingHandler(secrets, as_json=as_json and not quiet)
    logging.basicConfig(handlers=[handler], format=layout, level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("agent_core", "bot", "channels"):
        logging.getLogger(package).setLevel(logging.WARNING if quiet else logging.INFO)


def _json(record: logging.LogRecord, message: str) -> str:
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    source = {"time": time, "level": record.levelname.lower(), "logger": record.name}
    return json.dumps({**source, "run_id": run_id.get(), "message": message})
