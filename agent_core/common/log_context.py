"""The run that a log line belongs to. Tasks and threads inherit it from whatever started them."""

from contextvars import ContextVar

run_id: ContextVar[int | None] = ContextVar("run_id", default=None)
