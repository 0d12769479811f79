"""Formats one alert in full, or many alerts as a short list with an attached file."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from agent_core.common.data_folder import DataFolder
from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.features.alerts.store import Alert
from agent_core.outbox import outbox

MAX_LINES = 10
MAX_ALERTS_PER_FILE = 10_000


def format_alert(alert: Alert, say: Translator, language: str = "") -> str:
    heading = say(language, f"alert.{alert.status}", id=alert.id, title=alert.title)
    details = filter(None, (alert.summary, alert.labels, alert.link))
    return "\n".join([heading, *(say(language, "alert.line", text=text) for text in details)])


def post_list(
    tx: Transaction,
    home: DataFolder,
    to: outbox.Destination,
    heading: str,
    alerts: Sequence[Alert],
    say: Translator,
) -> None:
    """Post a line for each alert. If there are too many, post counts by title and attach the full list."""
    if len(alerts) <= MAX_LINES:
        lines = [
            say(to.language, f"alert.{a.status}", id=a.id, title=a.title)
            + (" " + say(to.language, "alert.about", labels=a.labels[:100]) if a.labels else "")
            for a in alerts
        ]
        outbox.post(tx, to, "\n".join([heading, *lines]))
        return
    most_common_titles = Counter((alert.status, alert.title) for alert in alerts).most_common(MAX_LINES)
    lines = [
        say(
            to.language,
            "alert.many_firing" if status == "firing" else "alert.many_over",
            title=title,
            count=count,
        )
        for (status, title), count in most_common_titles
    ]
    outbox.post(tx, to, "\n".join([heading, *lines, say(to.language, "alert.in_file")]))
    # The name comes from the content, so a retried transaction writes the same file.
    content = "".join(map(_file_line, alerts)).encode()
    snapshot = f"alerts-{hashlib.sha256(content).hexdigest()[:24]}"
    unfinished = home.snapshots / f"{snapshot}.part"  # the same list may be uploading right now
    unfinished.write_bytes(content)
    unfinished.replace(home.snapshots / snapshot)
    outbox.post(tx, to, "alerts.txt", kind="file", snapshot=snapshot)


def _file_line(alert: Alert) -> str:
    when = f"{datetime.fromtimestamp(alert.changed_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    texts = (f"#{alert.id}", alert.status, when, alert.title, alert.labels, alert.summary)
    return " | ".join(filter(None, texts)) + "\n"
