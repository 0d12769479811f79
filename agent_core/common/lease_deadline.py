"""The time until which a run's commands may go on, by this process's own clock."""

import time
from dataclasses import dataclass

RENEW_SECONDS = 1.0  # how often a command's supervisor is told the time that is left


@dataclass
class LeaseDeadline:
    """Lies shortly before the lease can pass to another process. Each renewal of the lease moves it.

    A paused process can end nothing. So a process outside it is told the time that is left, again and again,
    and ends the command when that time has passed.
    """

    at: float  # by time.monotonic

    def seconds_left(self) -> float:
        return max(0.0, self.at - time.monotonic())
