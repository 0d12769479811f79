"""The loaded settings, as the rest of the program uses them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal

from agent_core.common.by_type import ByType
from agent_core.llm.spec import ModelSpec
from agent_core.sandbox.settings import SandboxLimits
from agent_core.settings.values import Value
from bot.settings.gateway import GatewaySettings


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str = field(repr=False)
    models: tuple[ModelSpec, ...]  # the default first
    transcriber: ModelSpec | None
    network: Mapping[str, str] = field(repr=False)  # proxy and certificate variables, for the environment
    sandbox: str
    sandbox_limits: SandboxLimits
    admins: frozenset[tuple[str, str]]  # (platform, user id)
    people: tuple[tuple[tuple[str, str], ...], ...]  # accounts that are one person
    allowed: Mapping[str, frozenset[str]]  # user ids or "*", by platform
    channels: Mapping[str, Mapping[str, str]] = field(repr=False)  # the options of those that are to start
    channel_extras: Mapping[str, Mapping[str, str]] = field(repr=False)  # optional options, of every platform
    timezone: tzinfo
    language: Literal["en", "zh"]
    json_log: bool
    sections: ByType  # the model of each core section and of each feature
    from_deerflow: bool
    gateway: GatewaySettings
    max_runs: int
    max_commands: int
    keep_days: int  # 0 keeps for ever
    secrets: frozenset[str] = field(repr=False)
    files: tuple[Path, ...]  # those that were read, which no sandbox may see
    overrides: Mapping[str, Value] = field(repr=False)  # the variables that outrank the data folder's .env
    warnings: tuple[str, ...]
