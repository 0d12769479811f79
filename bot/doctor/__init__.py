"""Implements `chital doctor`, which checks every part of the installation concurrently.

It changes no data, and never listens to a platform. A check is an async generator of findings.
"""

import asyncio
from collections.abc import Iterator

from agent_core.common.redaction import SecretRedactor
from bot.app.features import all_features
from bot.common.findings import Check, Finding, run_check
from bot.doctor.database import check_database
from bot.doctor.installation import check_access, check_data_folder, check_settings
from bot.doctor.models import ToolCallFinding, check_model, check_transcriber
from bot.doctor.platforms import check_channel, check_platform, would_evict
from bot.doctor.sandbox import check_sandbox
from bot.settings import Settings

__all__ = [
    "Finding",
    "ToolCallFinding",
    "check_channel",
    "check_everything",
    "check_model",
    "run_check",
    "would_evict",
]

MODEL_TIMEOUT_SECONDS = 240.0  # a local server may first have to load its weights
CHANNEL_TIMEOUT_SECONDS = 60.0
LOCAL_TIMEOUT_SECONDS = 120.0


async def check_everything(settings: Settings) -> bool:
    """Print a line for each finding, in a fixed order, and return whether nothing failed."""
    secrets, passed = SecretRedactor(settings.secrets), True
    async with asyncio.TaskGroup() as tasks:
        started = [
            (subject, tasks.create_task(run_check(check, limit)))
            for subject, check, limit in _checks(settings)
        ]
        for subject, task in started:
            for finding in await task:
                print(finding.line(subject, secrets), flush=True)
                passed &= finding.mark != "FAIL"
    return passed


def _checks(settings: Settings) -> Iterator[tuple[str, Check, float]]:
    """Yield each check with its subject and its time limit in seconds."""
    yield "settings", check_settings(settings), LOCAL_TIMEOUT_SECONDS
    yield "data folder", check_data_folder(settings.home), LOCAL_TIMEOUT_SECONDS
    yield "database", check_database(settings), LOCAL_TIMEOUT_SECONDS
    yield "access", check_access(settings), LOCAL_TIMEOUT_SECONDS
    yield "sandbox", check_sandbox(settings), LOCAL_TIMEOUT_SECONDS
    for spec in settings.models:
        yield f"model {spec.name}", check_model(spec), MODEL_TIMEOUT_SECONDS
    if settings.transcriber:
        yield "transcription", check_transcriber(settings.transcriber), MODEL_TIMEOUT_SECONDS
    for feature in all_features():
        for subject, check in feature.checks.items():
            yield subject, check(settings), MODEL_TIMEOUT_SECONDS
    for name in settings.channels:
        yield name, check_platform(settings, name), CHANNEL_TIMEOUT_SECONDS
