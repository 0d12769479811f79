"""Alerts in words: one in full, or many in a few lines and a file."""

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
MAX_ALERTS_PER_FILE = 10_000  # in one file


def format_alert(alert: Alert, say: Translator, language: str = "") -> str:
    lines = [
        say(language, f"alert.{alert.status}", id=alert.id, title=alert.title),
        *(
            say(language, "alert.line", text=text)
            for text in (alert.summary, alert.labels, alert.link)
            if text
        ),
    ]
    return "\n".join(lines)


def post_list(
    tx: Transaction,
    home: DataFolder,
    to: outbox.Destination,
    heading: str,
    found: Sequence[Alert],
    say: Translator,
) -> None:
    if len(found) <= MAX_LINES:
        lines = [
            say(to.language, f"alert.{a.status}", id=a.id, title=a.title)
            + (" " + say(to.language, "alert.about", labels=a.labels[:100]) if a.labels else "")
            for a in found
        ]
        outbox.post(tx, to, "\n".join([heading, *lines]))
        return
    commonest = Counter((alert.status, alert.title) for alert in found).most_common(MAX_LINES)
    lines = [
        say(
            to.language,
            "alert.many_firing" if status == "firing" else "alert.many_over",
            title=title,
            count=count,
        )
        for (status, title), count in commonest
    ]
    outbox.post(tx, to, "\n".join([heading, *lines, say(to.language, "alert.in_file")]))
    # Named for its content, so that this does no harm if the transaction is made again.
    content = "".join(map(_row, found)).encode()
    snapshot = f"alerts-{hashlib.sha256(content).hexdigest()[:24]}"
    unfinished = home.snapshots / f"{snapshot}.part"  # the same list may be on its way out just now
    unfinished.write_bytes(content)
    unfinished.replace(home.snapshots / snapshot)
    outbox.post(tx, to, "alerts.txt", kind="file", snapshot=snapshot)


def _row(alert: Alert) -> str:
    when = f"{datetime.fromtimestamp(alert.changed_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    texts = (f"#{alert.id}", alert.status, when, alert.title, alert.labels, alert.summary)
    return " | ".join(filter(None, texts)) + "\n"
