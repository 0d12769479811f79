"""The `chital audit` command: exports the audit trail as text, JSON Lines or CSV."""

import contextlib
import csv
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import TextIO

from agent_core.db import migrate
from agent_core.db.database import Transaction, describe, driver_for, is_postgresql
from agent_core.db.driver import StoreError, TransactionRejectedError
from agent_core.db.schema import REVISION
from agent_core.features.audit import search
from agent_core.features.audit.search import OUTCOMES, AuditActor, AuditEntry, AuditFilter
from bot.settings import Settings, SettingsError

BATCH_SIZE = 2_000  # entries in memory at once
COLUMNS = (
    *("id", "time", "person", "account", "room", "private", "run"),
    *("tool", "arguments", "approved_by", "denied_by", "outcome"),
)

_AGE = re.compile(r"([0-9]{1,6})\s*([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_FORMULA = re.compile(r"^(?=[\s\"']*[-=+@－＝＋＠])|(?<=;)(?=[\s\"']*[-=+@])")  # some locales split at ;


def execute(
    load_settings: Callable[[], Settings],
    form: str,
    since: str,
    until: str,
    *,
    person: str,
    room: str,
    tool: str,
    outcome: str,
    notable: bool,
) -> int:
    """Write the matching entries to stdout, and return the exit code."""
    form, outcome = form.strip().lower(), outcome.strip().lower()
    try:
        if form not in _WRITERS:
            raise SettingsError(f"--format must be one of: {', '.join(_WRITERS)}.")
        if outcome and outcome not in OUTCOMES:
            raise SettingsError(f"--outcome must be one of: {', '.join(OUTCOMES)}.")
        settings = load_settings()
        zone = settings.timezone
        start, end = parse_time("--since", since, zone), parse_time("--until", until, zone)
        if start is not None and end is not None and start >= end:
            raise SettingsError("--since must be earlier than --until. A date alone means its first second.")
        wanted = AuditFilter(start, end, person.strip(), room.strip(), tool.strip(), outcome, notable or None)
        with (
            _open_entries(settings.database_url, wanted) as entries,
            open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out,
        ):
            _WRITERS[form](out, entries, zone)
    except SettingsError as error:
        print(error, file=sys.stderr)
        return 2
    except BrokenPipeError:  # as with `| head`
        return 0
    except OSError as error:
        print(f"The export is incomplete: {error.strerror}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def parse_time(option: str, text: str, zone: tzinfo) -> float | None:
    """Parse a date, a time or an age such as 12h into a timestamp. Empty text gives None."""
    if not (text := text.strip().lower()):
        return None
    if age := _AGE.fullmatch(text):
        return time.time() - int(age[1]) * _UNIT_SECONDS[age[2]]
    if text in ("today", "yesterday"):
        text = str(datetime.now(zone).date() - timedelta(days=text == "yesterday"))
    try:
        given = datetime.fromisoformat(text.upper())
        return given.replace(tzinfo=given.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise SettingsError(
            f"{option} is not a time. Write it like 2026-03-01, 2026-03-01T14:30, yesterday or 12h."
        ) from None


def escape_unprintable(text: str) -> str:
    """Escape line breaks, and characters that would move the cursor or reverse the text."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextlib.contextmanager
def _open_entries(url: str, wanted: AuditFilter) -> Iterator[Iterator[AuditEntry]]:
    """Read the entries in batches, so that no lock or snapshot is held while a pager waits."""
    if not is_postgresql(url) and not os.path.isfile(describe(url)):  # noqa: PTH113 (Path.is_file can raise)
        raise SettingsError(f"There is no database at {describe(url)}. Check CHITAL_HOME.")
    driver = driver_for(url)

    def entries() -> Iterator[AuditEntry]:
        last = 0
        while True:
            with driver.snapshot() as connection:
                batch = search.read(Transaction(connection), None, wanted, limit=BATCH_SIZE, after=last)
            yield from batch
            if len(batch) < BATCH_SIZE:
                return
            last = batch[-1].id

    try:
        driver.open()
        with contextlib.closing(driver):
            with driver.snapshot() as connection:
                if migrate.revision(Transaction(connection)) != REVISION:
                    raise StoreError("it does not hold the tables of this version of Chital")
            yield entries()
    except (StoreError, TransactionRejectedError) as error:
        raise SettingsError(f"Cannot read {describe(url)}: {error}. Run `chital doctor`.") from None


def _write_text(out: TextIO, entries: Iterator[AuditEntry], zone: tzinfo) -> None:
    entry = None
    for entry in entries:
        facts = [
            f"{datetime.fromtimestamp(entry.at, zone):%Y-%m-%d %H:%M:%S%z}",
            f"{entry.outcome:10}",
            entry.action,
            f"by {_name(entry.person)} in {entry.room}{' (private)' * entry.private}",
        ]
        if entry.approvers:
            facts.append(f"approved by {', '.join(map(_name, entry.approvers))}")
        if entry.denied_by:
            facts.append(f"denied by {_name(entry.denied_by)}")
        out.write(escape_unprintable("  ".join(facts)) + "\n")
        if entry.arguments:
            out.write(f"    {escape_unprintable(entry.arguments)}\n")
    if entry is None:
        print("Nothing in the audit trail matches.", file=sys.stderr)


def _write_json_lines(out: TextIO, entries: Iterator[AuditEntry], zone: tzinfo) -> None:
    for entry in entries:
        approvers = [_fields(who) for who in entry.approvers]
        values = _values(entry, zone, approvers, entry.denied_by and _fields(entry.denied_by))
        line = json.dumps(dict(zip(COLUMNS, values, strict=True)), ensure_ascii=False)
        out.write((line if line.isprintable() else json.dumps(json.loads(line))) + "\n")


def _write_csv(out: TextIO, entries: Iterator[AuditEntry], zone: tzinfo) -> None:
    table = csv.writer(out)
    table.writerow(COLUMNS)
    for entry in entries:
        approvers = ", ".join(map(_name, entry.approvers))
        values = _values(entry, zone, approvers, entry.denied_by and _name(entry.denied_by))
        table.writerow(_FORMULA.sub("'", escape_unprintable(v)) if isinstance(v, str) else v for v in values)


def _values(entry: AuditEntry, zone: tzinfo, approvers: object, denier: object) -> tuple[object, ...]:
    when = datetime.fromtimestamp(entry.at, zone).isoformat(timespec="milliseconds")
    whose = (entry.person.name, entry.person.account, entry.room, entry.private, entry.run_id)
    return (entry.id, when, *whose, entry.action, entry.arguments, approvers, denier, entry.outcome)


def _name(who: AuditActor) -> str:
    return f"{who.name} ({who.account})"


def _fields(who: AuditActor) -> dict[str, str]:
    return {"name": who.name, "account": who.account}


_WRITERS: dict[str, Callable[[TextIO, Iterator[AuditEntry], tzinfo], None]] = {
    "text": _write_text,
    "jsonl": _write_json_lines,
    "csv": _write_csv,
}
