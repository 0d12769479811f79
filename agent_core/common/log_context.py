"""Holds the id of the run that a log line belongs to. Tasks and threads inherit it."""

from contextvars import ContextVar

run_id: ContextVar[int | None] = ContextVar("run_id", default=None)
