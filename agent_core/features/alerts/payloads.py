"""Parses what a monitoring system posts: Alertmanager's and Grafana's formats, or any other JSON."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from agent_core.common import secret_shapes
from agent_core.common.redaction import REDACTED_TEXT

log = logging.getLogger(__name__)

MAX_ALERTS = 10_000
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 1_000_000  # each takes about 100 bytes once parsed, however short its text
MAX_TITLE_CHARS = 150
MAX_LINE_CHARS = 500
MAX_PAYLOAD_CHARS = 64_000  # stored for one alert

# Keys to look for in other JSON, in lower case and without separators. In each list, the first found is used.
_WRAPPERS = ("alert", "incident", "event", "data", "payload")
_IDS = ("fingerprint", "dedupkey", "alias", "alertid", "incidentid", "ruleid", "id")
_TITLES = ("alertname", "rulename", "alarmname", "title", "name", "alert", "subject", "summary")
_SUMMARIES = ("summary", "message", "description", "text", "msg", "body", "error")
_STATUSES = ("status", "state", "newstatevalue", "eventaction", "action")
_SUBJECTS = ("host", "hostname", "instance", "service", "resource", "namespace", "cluster", "env", "source")
_LINKS = ("generatorurl", "ruleurl", "url", "link")
_TIMES = ("time", "timestamp", "ts", "date", "startsat", "endsat")
_RESOLVED_STATUSES = (
    "resolved",
    "resolve",
    "ok",
    "closed",
    "close",
    "recovered",
    "recovery",
    "normal",
    "cleared",
    "up",
)

_TOO_DEEP = f"The JSON is nested over {MAX_JSON_DEPTH} levels deep. Send something flatter."


class InvalidPayloadError(Exception):
    """The post cannot be read. The message gives the cause and the fix."""


@dataclass(frozen=True)
class AlertReport:
    """What one post says about one alert. Each text is a single line."""

    fingerprint: str
    status: Literal["firing", "resolved"]
    title: str
    summary: str
    labels: str
    link: str
    payload: str
    starts_at: float | None
    ends_at: float | None


def parse(body: bytes, redact: Callable[[str], str]) -> list[AlertReport]:
    """Return a report for each alert in the body, with secrets redacted. Raises InvalidPayloadError."""
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise InvalidPayloadError(
            f"The post holds over {MAX_JSON_VALUES:,} values. Send the alerts in smaller groups."
        )
    try:
        document = json.loads(body)
    except RecursionError:
        raise InvalidPayloadError(_TOO_DEEP) from None
    except ValueError as error:
        where = f" (see line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidPayloadError(
            f'The body is not JSON{where}. Send, say, {{"title": "Disk full"}}.'
        ) from None
    envelope = document if isinstance(document, dict) else {}
    listed = envelope.get("alerts", document)
    is_list = isinstance(listed, list) and all(isinstance(item, dict) for item in listed)
    if len(items := listed if is_list else [document]) > MAX_ALERTS:
        raise InvalidPayloadError(f"The post holds over {MAX_ALERTS:,} alerts. Send them in smaller groups.")
    if envelope.get("truncatedAlerts"):
        log.warning("A sender left some alerts out of its post. Set its max_alerts to 0 to get them all.")
    return [_parse_alert(_redact_json(item, redact), envelope.get("status")) for item in items]


def _parse_alert(item: Any, shared_status: object) -> AlertReport:
    fields = _fields(item if isinstance(item, dict) else {"text": item})
    labels = _mapping(fields.get("labels") or fields.get("tags"))
    annotations = _fields(_mapping(fields.get("annotations")))
    summary = _first_text(annotations, _SUMMARIES) or _first_text(fields, _SUMMARIES)
    title = _first_text(labels, ("alertname",)) or _first_text(fields, _TITLES) or summary
    about = {key: value for key in _SUBJECTS if (value := _first_text(fields, (key,)))} | labels
    status = _first_text(fields, _STATUSES) or str(shared_status)
    payload = json.dumps(item, ensure_ascii=False)

    if given := _first_text(fields, _IDS):
        identity: object = given
    elif labels and "annotations" in fields:  # an Alertmanager too old to send a fingerprint
        identity = labels
    elif title:
        identity = [title, about]
    else:
        changing_keys = (*_WRAPPERS, *_STATUSES, *_TIMES)
        identity = {k: v for k, v in fields.items() if k not in changing_keys} or item
    link = _first_text(fields, _LINKS)
    return AlertReport(
        fingerprint=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32],
        status="resolved" if status.lower() in _RESOLVED_STATUSES else "firing",
        title=_one_line(title, MAX_TITLE_CHARS) or _one_line(payload, MAX_TITLE_CHARS),
        summary=""
        if summary == title and len(title) <= MAX_TITLE_CHARS
        else _one_line(summary, MAX_LINE_CHARS),
        labels=_one_line(", ".join(f"{k}={v}" for k, v in about.items() if k != "alertname"), MAX_LINE_CHARS),
        link=link if re.fullmatch(r"https?://[!-~]{1,900}", link) else "",
        payload=payload if len(payload) <= MAX_PAYLOAD_CHARS else f"{payload[:MAX_PAYLOAD_CHARS]} [cut]",
        starts_at=_parse_time(fields.get("startsat")),
        ends_at=_parse_time(fields.get("endsat")),
    )


def _redact_json(value: Any, redact: Callable[[str], str], depth: int = 0, name: str = "") -> Any:
    """Redact every string. This comes first, since truncating or escaping a secret would disguise it."""
    if depth > MAX_JSON_DEPTH:
        raise InvalidPayloadError(_TOO_DEEP)
    if isinstance(value, dict):
        label = str(value.get("name") or value.get("key") or "")  # as in {"name": "PASSWORD", "value": …}
        return {
            _redact_json(key, redact): _redact_json(item, redact, depth + 1, label if key == "value" else key)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_redact_json(item, redact, depth + 1, name) for item in value]
    if isinstance(value, str):
        return secret_shapes.mask(redact(value.encode(errors="replace").decode()), name)
    is_secret = name and isinstance(value, int) and secret_shapes.mask(str(value), name) != str(value)
    return REDACTED_TEXT if is_secret else value


def _fields(item: Mapping[str, Any]) -> dict[str, Any]:
    """Normalise the keys, and add those of a wrapped alert. The inner id wins: the outer is the event's."""
    fields = {re.sub(r"[ _-]", "", key.lower()): value for key, value in item.items()}
    for inner in [_fields(fields[key]) for key in _WRAPPERS if isinstance(fields.get(key), dict)]:
        fields = inner | fields | ({"id": inner["id"]} if "id" in inner else {})
    return fields


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _first_text(fields: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    texts = (str(fields[key]).strip() for key in keys if type(fields.get(key)) in (str, int, float))
    return next(filter(None, texts), "")


def _one_line(text: str, max_chars: int) -> str:
    """Shorten the text to one line, without invisible characters or changes of direction."""
    shown = " ".join("".join(c if c.isprintable() else " " for c in text[:max_chars]).split())
    return f"{shown}…" if len(text) > max_chars else shown


def _parse_time(value: object) -> float | None:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    # For a time that is not set, Go writes the year 1.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1970 else None
