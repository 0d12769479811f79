"""`chital doctor`: tries every part side by side. It changes no data, and never listens to a platform.

A check is an async generator of findings.
"""

import asyncio
from collections.abc import Iterator

from agent_core.common.redaction import Secrets
from bot.app.features import FEATURES
from bot.common.findings import Check, Finding, settle
from bot.doctor.database import check_database
from bot.doctor.installation import check_access, check_home, check_settings
from bot.doctor.models import ToolFailure, check_model, check_transcriber
from bot.doctor.platforms import check_channel, check_platform, would_evict
from bot.doctor.sandbox import check_sandbox
from bot.settings import Settings

__all__ = [
    "Finding",
    "ToolFailure",
    "check_channel",
    "check_everything",
    "check_model",
    "settle",
    "would_evict",
]

MODEL_SECONDS = 240.0  # a local server may first have to load its weights
CHANNEL_SECONDS = 60.0
LOCAL_SECONDS = 120.0


async def check_everything(settings: Settings) -> bool:
    """Prints a line for each finding, in a fixed order. Returns whether nothing failed."""
    secrets, passed = Secrets(settings.secrets), True
    async with asyncio.TaskGroup() as tasks:
        started = [
            (subject, tasks.create_task(settle(check, limit))) for subject, check, limit in _checks(settings)
        ]
        for subject, task in started:
            for finding in await task:
                print(finding.line(subject, secrets), flush=True)
                passed &= finding.mark != "FAIL"
    return passed


def _checks(settings: Settings) -> Iterator[tuple[str, Check, float]]:
    """Each with its subject, and the seconds that it may take."""
    yield "settings", check_settings(settings), LOCAL_SECONDS
    yield "data folder", check_home(settings.home), LOCAL_SECONDS
    yield "database", check_database(settings), LOCAL_SECONDS
    yield "access", check_access(settings), LOCAL_SECONDS
    yield "sandbox", check_sandbox(settings), LOCAL_SECONDS
    for spec in settings.models:
        yield f"model {spec.name}", check_model(spec), MODEL_SECONDS
    if settings.transcriber:
        yield "transcription", check_transcriber(settings.transcriber), MODEL_SECONDS
    for feature in FEATURES:
        for subject, check in feature.checks.items():
            yield subject, check(settings), MODEL_SECONDS
    for name in settings.channels:
        yield name, check_platform(settings, name), CHANNEL_SECONDS
