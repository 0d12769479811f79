"""Group a log's warnings and errors by message, with how often and when each occurred."""

import argparse
import gzip
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from deliverables.command import InputError, run

MAX_GROUPS = 20_000
MAX_LINE_CHARS = 2_000
MAX_TRACE_LINES = 200

LEVELS = {"fatal": 3, "panic": 3, "critical": 3, "crit": 3, "emerg": 3, "error": 2, "err": 2, "severe": 2}
LEVELS |= {"错误": 2, "warning": 1, "warn": 1, "警告": 1, "notice": 0, "info": 0, "debug": 0, "trace": 0}
LEVEL = re.compile(rf"\b({'|'.join(LEVELS)})\b", re.IGNORECASE)
TROUBLE = re.compile(r'exception|traceback|\bfail|out of memory|segfault|失败|异常|" 5\d\d ', re.IGNORECASE)
TIME = re.compile(r"(\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d/\w{3}/\d{4}:|\b[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d:\d\d")
TRACE = re.compile(r"\s|Traceback |Caused by|During handling|[\w.$]+(Error|Exception)\b")
VARYING = re.compile(r'(?<!" )\b[0-9a-f-]*\d[0-9a-f-]*\b|(?<=[a-z_-])\d+|\b\d+(?=[a-z])', re.IGNORECASE)
COLOURS = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Group:
    level: int
    example: str
    place: str
    count: int = 0
    minutes: Counter[str] = field(default_factory=Counter)  # in the log's order


def entries(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each log entry with its line number. A stack trace belongs to the line before it."""
    start, entry = 0, list[str]()
    for number, raw in enumerate(lines, 1):
        if not (line := COLOURS.sub("", raw[:MAX_LINE_CHARS]).rstrip()):
            continue
        if entry and TRACE.match(line) and not TIME.search(line[:40]):
            entry[MAX_TRACE_LINES:] = []
            entry.append(line)
            continue
        if entry:
            yield start, entry
        start, entry = number, [line]
    if entry:
        yield start, entry


def severity(entry: list[str]) -> int:
    """Return an entry's level: 0 for information, 1 for a warning, 2 for an error and 3 for fatal."""
    try:
        record = json.loads(entry[0]) if entry[0].startswith("{") else {}
    except ValueError:
        record = {}
    stated = record.get("level", record.get("severity"))
    if isinstance(stated, int):  # pino and bunyan count from 10, with 40 for a warning
        return min(3, max(0, stated // 10 - 3))
    level = LEVEL.search(str(stated or entry[0]))
    if level and (LEVELS[level[1].lower()] or len(entry) == 1):
        return LEVELS[level[1].lower()]
    return 2 if any(map(TROUBLE.search, entry)) else 0


def gather(files: list[Path], encoding: str) -> tuple[int, list[Group]]:
    """Return the number of entries, and the groups of warnings and errors, worst first."""
    groups: dict[str, Group] = {}
    total = 0
    for file in files:
        opener = gzip.open if file.suffix.lower() == ".gz" else open
        with opener(file, "rt", encoding=encoding, errors="replace") as lines:
            for number, entry in entries(lines):
                total += 1
                if "\0" in entry[0][:8] and total == 1:
                    raise InputError(
                        f"{file.name} is not {encoding} text. Unpack it, or give --encoding utf-16."
                    )
                if not (level := severity(entry)):
                    continue
                causes = [line for line in entry[1:] if not line[0].isspace()]
                example = " ⏎ ".join([entry[0], *causes[-1:]])
                key = VARYING.sub("#", TIME.sub("", example))
                if key not in groups and len(groups) >= MAX_GROUPS:
                    key = example = f"(messages beyond the first {MAX_GROUPS:,} kinds)"
                group = groups.setdefault(key, Group(level, example, f"{file.name}:{number}"))
                group.count += 1
                if time := TIME.search(entry[0]):
                    group.minutes[time[0][:-3]] += 1
    return total, sorted(groups.values(), key=lambda group: (-group.level, -group.count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="oldest first")
    parser.add_argument("--top", type=int, default=20)
    parser.add_argument("--encoding", default="utf-8-sig")
    arguments = parser.parse_args()
    total, groups = gather(arguments.files, arguments.encoding)
    print(f"{total:,} entries; {sum(g.count for g in groups):,} warnings or worse, of {len(groups):,} kinds")
    for group in itertools.islice(groups, arguments.top):
        print(f"\n{('WARNING', 'ERROR', 'FATAL')[group.level - 1]} x{group.count:,}, first at {group.place}")
        if minutes := list(group.minutes):
            [(peak, count)] = group.minutes.most_common(1)
            print(f"  from {minutes[0]} to {minutes[-1]}, peak {count:,} in the minute {peak}")
        print(f"  {group.example[:500]}")


if __name__ == "__main__":
    run(main)
