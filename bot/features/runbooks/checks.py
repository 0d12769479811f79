"""Whether each runbook's program is there. None is run."""

import asyncio

from agent_core.common.roles import Role
from agent_core.features.runbooks.settings import Runbooks
from bot.common.findings import Check, Finding
from bot.settings import Settings


async def check_runbooks(settings: Settings) -> Check:
    for book in settings.sections[Runbooks].values():
        if (program := await asyncio.to_thread(book.program)) is None:
            remedy = "Install it, make it executable, or give its full path."
            yield Finding("FAIL", f"{book.name} needs {book.command[0]}, which cannot be run here. {remedy}")
        elif book.read_only and book.role > Role.viewer:
            yield Finding("ok", f"{book.name} runs {program}. Its role keeps it from viewers and alerts.")
        else:
            yield Finding("ok", f"{book.name} runs {program}")
