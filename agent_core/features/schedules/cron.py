"""Five-field expressions, with the meaning that crontab(5) gives them.

APScheduler walks the calendar. It counts weekdays from Monday, wants both day fields to match, and can fire
twice or never when clocks change. So it is given translated fields, and a wall clock that never changes.
"""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

MIN_INTERVAL_MINUTES = 5  # between two runs

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, _DAYS),
)
_ITEM = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9]\d?))?", re.ASCII)
_HORIZON = timedelta(days=366 * 41)  # the 29th of February on a given weekday can be forty years off


class CronError(Exception):
    pass


def check(expression: str, zone: tzinfo, now: float) -> None:
    if next(next_times(expression, zone, now), None) is None:
        raise CronError("that date never comes")
    minutes, hours = (
        _values(text, *field) for text, field in zip(expression.lower().split()[:2], _FIELDS, strict=False)
    )
    day = [60 * hour + minute for hour in hours for minute in minutes]
    if any(
        later - earlier < MIN_INTERVAL_MINUTES for earlier, later in itertools.pairwise([*day, day[0] + 1440])
    ):
        raise CronError(f"runs must be at least {MIN_INTERVAL_MINUTES} minutes apart")


def next_times(expression: str, zone: tzinfo, after: float) -> Iterator[float]:
    """A time that the clocks skip is run an hour later by them, and one that they repeat is run once.

    A job for every hour runs in both of the repeated ones.
    """
    hourly, triggers = expression.split()[1:2] == ["*"], _triggers(expression)
    while True:
        # Begun early enough to meet a repeated hour again, and a skipped time that is still to be run.
        start = datetime.fromtimestamp(after, zone).replace(tzinfo=UTC) - timedelta(hours=2)
        found: list[float] = []
        for wall in _walls(triggers, start):
            moments = [wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
            if found and min(moments) > min(found) + 3600:
                break
            repeated = hourly and moments[1] > moments[0]
            found += (moment for moment in moments[: 1 + repeated] if moment > after)
            if found and not hourly and moments[0] == moments[1]:
                break
        if not found:
            return
        yield (after := min(found))


def _walls(triggers: list[Any], start: datetime) -> Iterator[datetime]:
    end = start + _HORIZON
    for trigger in triggers:
        trigger.end_date = end
    while upcoming := [at for trigger in triggers if (at := trigger.get_next_fire_time(None, start))]:
        yield min(upcoming)
        start = min(upcoming) + timedelta(minutes=1)


def _triggers(expression: str) -> list[Any]:
    from apscheduler.triggers.cron import CronTrigger

    texts = expression.lower().split()
    if len(texts) != len(_FIELDS):
        raise CronError("it needs five fields: minute, hour, day, month and weekday")
    *numbers, weekdays = (_values(text, *field) for text, field in zip(texts, _FIELDS, strict=True))
    minute, hour, day, month = (",".join(map(str, values)) for values in numbers)
    by_day, by_weekday = {"day": day}, {"day_of_week": ",".join({_DAYS[n % 7] for n in weekdays})}
    both = texts[2].startswith("*") or texts[4].startswith("*")  # otherwise either day will do
    days = [by_day | by_weekday] if both else [by_day, by_weekday]
    return [CronTrigger(minute=minute, hour=hour, month=month, timezone=UTC, **fields) for fields in days]


def _values(text: str, field: str, least: int, most: int, names: tuple[str, ...]) -> list[int]:
    def number(word: str) -> int:
        return names.index(word) + least if word in names else int(word) if word.isdigit() else -1

    values: set[int] = set()
    for item in text.split(","):
        if not (match := _ITEM.fullmatch(item)):
            raise CronError(f"its {field} field cannot be read")
        first, last, step = match.groups()
        low = number(first) if first else least
        high = number(last) if last else most if step or not first else low
        if names is _DAYS and last == "sun" and low:
            high = 7
        if not least <= low <= high <= most:
            raise CronError(f"its {field} must be from {least} to {most}, with a range's lower end first")
        values.update(range(low, high + 1, int(step or 1)))
    return sorted(values)
