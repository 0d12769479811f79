"""Checks for `chital doctor` that each runbook's program exists, without running it."""

import asyncio

from agent_core.common.roles import Role
from agent_core.features.runbooks.settings import Runbooks
from bot.common.findings import Check, Finding
from bot.settings import Settings


async def check_runbooks(settings: Settings) -> Check:
    for runbook in settings.sections[Runbooks].values():
        if (program := await asyncio.to_thread(runbook.program)) is None:
            remedy = "Install it, make it executable, or give its full path."
            yield Finding(
                "FAIL", f"{runbook.name} needs {runbook.command[0]}, which cannot be run here. {remedy}"
            )
        elif runbook.read_only and runbook.role > Role.viewer:
            yield Finding("ok", f"{runbook.name} runs {program}. Its role keeps it from viewers and alerts.")
        else:
            yield Finding("ok", f"{runbook.name} runs {program}")
