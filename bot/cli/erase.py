"""Does the work of `chital erase`, which erases all data of one person."""

import asyncio
import contextlib
import sys
from pathlib import Path

import typer

from agent_core.db.database import StoreError, Transaction, describe, is_postgresql
from agent_core.features.erasure import erasing
from agent_core.identity import people, rooms
from agent_core.identity.authority import LOCAL_OWNER
from agent_core.policy import audit
from bot.app import bootstrap
from bot.app.settings import load_settings
from bot.common.services import AppServices
from bot.settings import Settings, SettingsError


def execute(account: str, *, confirmed: bool) -> int:
    """Erase the person after asking, and return the exit code."""
    try:
        settings = load_settings()
        url = settings.database_url
        if not is_postgresql(url) and not Path(describe(url)).is_file():
            raise SettingsError(f"There is no database at {describe(url)}. Check CHITAL_HOME.")
        question = asyncio.run(_work(settings, account, erase=False))
        if not (confirmed or typer.confirm(question)):
            print("Nothing was erased.", file=sys.stderr)
            return 1
        print(asyncio.run(_work(settings, account, erase=True)))
    except SettingsError as error:
        print(error, file=sys.stderr)
        return 2
    except (StoreError, OSError) as error:
        print(f"The erasure is not complete: {error}. Run the command again.", file=sys.stderr)
        return 1
    return 0


async def _work(settings: Settings, account: str, *, erase: bool) -> str:
    async with contextlib.AsyncExitStack() as stack:
        bootstrap.open_data_folder(settings)
        owner, db = bootstrap.register_owner(stack, settings), await bootstrap.open_database(stack, settings)
        services = bootstrap.make_services(settings, db, owner, {}, None, runs_agents=False)
        return await db.run(_erase if erase else _question, services, account)


def _find(tx: Transaction, services: AppServices, account: str) -> people.PersonRecord:
    if person := erasing.find_person(tx, services, account):
        return person
    raise SettingsError(f"Nobody has the account {account}. Write it as PLATFORM:USER-ID, as /whoami does.")


def _question(tx: Transaction, services: AppServices, account: str) -> str:
    person = _find(tx, services, account)
    extent = erasing.measure(tx, services, person)
    return (
        f"This erases the messages, files, memory, schedules and tokens of {person.label!r} (requests: "
        f"{extent.requests}, private chats: {extent.private_chats}). It cannot be undone. Go on?"
    )


def _erase(tx: Transaction, services: AppServices, account: str) -> str:
    person = _find(tx, services, account)
    erasing.erase(tx, services, person)
    stored = services.authority.accounts(LOCAL_OWNER)[0]
    owner = people.get_or_create(tx, stored, stored[1], "")
    room = rooms.private_address(tx, *LOCAL_OWNER)
    audit.record(tx, owner.id, room.room_id, "/erase", ":".join(person.account), "done")
    return f"Erased the data of {':'.join(person.account)}. The platform and backups keep their own copies."
