"""Whether a start could use the database."""

import contextlib
import os
from pathlib import Path
from urllib.parse import unquote

from agent_core.store import links, migrate
from agent_core.store.database import Database, StoreError, Transaction
from bot.doctor.findings import Check, Finding
from bot.doctor.platforms import is_served
from bot.settings import Settings
from channels.platforms import PLATFORMS


async def check_database(settings: Settings) -> Check:
    file = database_file(settings)
    if not file.exists():
        if file.parent != settings.home and not os.access(file.parent, os.W_OK):
            yield Finding("FAIL", f"{file} cannot be made. Make its folder, or change CHITAL_DATABASE_URL.")
        else:
            yield Finding("ok", f"{file} will be made at the first start.")
        return
    in_use = any(is_served(settings, name) for name in PLATFORMS)
    try:
        async with Database(settings.database_url) as db:
            with contextlib.suppress(_Rehearsed):
                await db.run(links.health if in_use else _rehearse_start)
    except StoreError as error:
        yield Finding("FAIL", f"Cannot use {file}: {error}. Check CHITAL_DATABASE_URL, or restore a backup.")
    else:
        yield Finding("ok", f"{file} {'is in use by a running bot' if in_use else 'can be used'}.")


class _Rehearsed(Exception):
    """Rolls the transaction back."""


def _rehearse_start(tx: Transaction) -> None:
    migrate.upgrade(tx)
    links.health(tx)
    raise _Rehearsed


def database_file(settings: Settings) -> Path:
    return Path(unquote(settings.database_url.removeprefix("sqlite:///")))
