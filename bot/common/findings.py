"""Defines the result of a check by `chital doctor`, and runs a check with a time limit."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from agent_core.common.redaction import SecretRedactor
from agent_core.sandbox import SandboxUnavailableError
from bot.settings import SettingsError
from channels.errors import ChannelError


@dataclass(frozen=True)
class Finding:
    """One line of the doctor's report."""

    mark: Literal["ok", "warn", "FAIL"]
    text: str

    def safe_text(self, secrets: SecretRedactor) -> str:
        """Return the text without secrets or control characters, because it may quote a server."""
        return "".join(char if char.isprintable() else " " for char in secrets.redact(self.text))

    def line(self, subject: str, secrets: SecretRedactor) -> str:
        """Format the finding for the report."""
        return f"{self.mark:<4}  {subject}: {self.safe_text(secrets)}"


Check = AsyncIterator[Finding]


async def run_check(check: Check, seconds: float) -> list[Finding]:
    """Collect a check's findings. An error or a timeout becomes a finding too, so other checks continue."""
    findings = []
    try:
        async with asyncio.timeout(seconds):
            async for finding in check:
                findings.append(finding)
    except TimeoutError:
        remedy = "Check its address, the network and this machine's load."
        findings.append(Finding("FAIL", f"No answer came in {seconds:g} s. {remedy}"))
    except (SettingsError, SandboxUnavailableError, ChannelError) as error:
        findings.append(Finding("FAIL", str(error)))
    except Exception as error:  # noqa: BLE001
        findings.append(Finding("FAIL", f"The check broke ({error!r}). Fix that cause, or report it."))
    return findings
