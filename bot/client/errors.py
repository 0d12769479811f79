"""The client's errors. Some also extend the built-in errors that scripts for DeerFlow catch."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from agent_core.db.database import StoreError
from bot.common.api_errors import ApiError
from bot.settings import SettingsError


class ChitalError(Exception):
    """The base of all the client's errors. Its text names the cause and the remedy."""


class InvalidRequest(ChitalError, ValueError):
    """An argument is wrong, too large, or asks for something that Chital does not do."""


class NotFound(FileNotFoundError, KeyError, InvalidRequest):
    """There is no such file, thread, skill or fact."""


class RunFailed(ChitalError):
    """The run ended with no answer. Its `outcome` is failed, stopped, limited or timed_out."""

    def __init__(self, message: str, thread_id: str = "", outcome: str = "failed") -> None:
        super().__init__(message)
        self.thread_id, self.outcome = thread_id, outcome


class ApprovalRequired(ChitalError):
    """The run needs approval. It is kept, and goes on once its `approvals` are decided."""

    def __init__(self, message: str, thread_id: str = "", approvals: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.thread_id, self.approvals = thread_id, list(approvals)


@contextlib.contextmanager
def as_client_errors() -> Iterator[None]:
    """Raise the bot's internal errors from the block as the client's public ones."""
    try:
        yield
    except ChitalError:
        raise
    except ApiError as refusal:
        if refusal.code in ("not_found", "gone"):
            raise NotFound(str(refusal)) from None
        wrong = refusal.code in ("invalid", "too_large", "conflict")
        raise (InvalidRequest if wrong else ChitalError)(str(refusal)) from None
    except SettingsError as error:
        raise ChitalError(str(error)) from None
    except StoreError as error:
        raise ChitalError(f"The database cannot be used just now: {error}. Try again shortly.") from None
    except OSError as error:
        raise ChitalError(f"A file cannot be used: {error}. Check its permissions and the disk.") from error
