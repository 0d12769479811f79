"""Whether a start could use the database."""

import contextlib
import os
from pathlib import Path
from urllib.parse import unquote

from agent_core.db import channel_health, migrate
from agent_core.db.database import Database, StoreError, Transaction, describe, is_postgresql
from agent_core.db.driver import TransactionRejectedError
from bot.common.findings import Check, Finding
from bot.doctor.platforms import is_served
from bot.settings import Settings
from channels.platforms import PLATFORMS


async def check_database(settings: Settings) -> Check:
    url, where = settings.database_url, describe(settings.database_url)
    if file := missing_sqlite_file(settings):
        if file.parent != settings.home and not os.access(file.parent, os.W_OK):
            yield Finding("FAIL", f"{file} cannot be made. Make its folder, or change CHITAL_DATABASE_URL.")
        else:
            yield Finding("ok", f"{file} will be made at the first start.")
        return
    in_use = any(is_served(settings, name) for name in PLATFORMS)
    try:
        async with Database(url) as db:
            with contextlib.suppress(_Rehearsed):
                await db.run(channel_health.health if in_use else _rehearse_start)
    except (StoreError, TransactionRejectedError) as error:
        yield Finding("FAIL", f"Cannot use {where}: {error}. Check CHITAL_DATABASE_URL, or restore a backup.")
    else:
        yield Finding("ok", f"{where} {'is in use by a running bot' if in_use else 'can be used'}.")


class _Rehearsed(Exception):
    """Rolls the transaction back."""


def _rehearse_start(tx: Transaction) -> None:
    migrate.upgrade(tx)
    channel_health.health(tx)
    raise _Rehearsed


def missing_sqlite_file(settings: Settings) -> Path | None:
    """SQLite's file, if opening the database would make it."""
    if is_postgresql(settings.database_url):
        return None
    file = Path(unquote(settings.database_url.removeprefix("sqlite:///")))
    return None if file.exists() else file
