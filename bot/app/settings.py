"""The settings as the rest of the program sees them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal

import tzlocal

from agent_core.common import time_zones
from agent_core.features.skills.settings import ForeignSkills
from agent_core.llm.spec import ModelSpec
from agent_core.runs.settings import Options
from agent_core.sandbox.interface import Limits
from bot.compat import deerflow_settings
from bot.features.media.settings import read_endpoint
from bot.settings import gateway, runs
from bot.settings.database import read_database_url
from bot.settings.models import read_models
from bot.settings.network import read_network
from bot.settings.platforms import read_accounts, read_allowed, read_channels, read_people
from bot.settings.sandbox import read_sandbox
from bot.settings.sources import Sources
from bot.settings.values import SettingsError, Value

# Each is a key of config.yaml, and the variable CHITAL_KEY.
GENERAL = (
    *("database_url", "admins", "timezone", "language", "log_format"),
    *("max_runs", "max_commands", "keep_days"),
)
KEYS = (*GENERAL, *runs.KEYS, *runs.SECTIONS, *gateway.KEYS, "models", "channels", "sandbox", "people")


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str = field(repr=False)
    models: tuple[ModelSpec, ...]  # the default first
    transcriber: ModelSpec | None
    network: Mapping[str, str] = field(repr=False)  # proxy and certificate variables, for the environment
    sandbox: str
    sandbox_limits: Limits
    admins: frozenset[tuple[str, str]]  # (platform, user id)
    people: tuple[tuple[tuple[str, str], ...], ...]  # accounts that are one person
    allowed: Mapping[str, frozenset[str]]  # user ids or "*", by platform
    channels: Mapping[str, Mapping[str, str]] = field(repr=False)  # the options of those that are to start
    channel_extras: Mapping[str, Mapping[str, str]] = field(repr=False)  # optional options, of every platform
    timezone: tzinfo
    language: Literal["en", "zh"]
    json_log: bool
    work: Options
    from_deerflow: bool
    foreign_skills: ForeignSkills
    gateway: gateway.GatewayOptions
    max_runs: int
    max_commands: int
    keep_days: int  # 0 keeps for ever
    secrets: frozenset[str] = field(repr=False)
    files: tuple[Path, ...]  # those that were read, which no sandbox may see
    overrides: Mapping[str, Value] = field(repr=False)  # the variables that outrank the data folder's .env
    warnings: tuple[str, ...]


def load_settings(environ: Mapping[str, str] | None = None, cwd: Path | None = None) -> Settings:
    """Raises `SettingsError`, and changes nothing on disk or in the environment."""
    cwd = (cwd or Path.cwd()).resolve()
    sources = Sources(os.environ if environ is None else environ, cwd)
    carried = deerflow_settings.translate(sources, KEYS)
    config = sources.config
    sources.warn_of_other_keys(config, KEYS)
    general = {key: sources.variable(f"CHITAL_{key.upper()}") or config[key] for key in GENERAL}
    sandbox, limits = read_sandbox(sources)
    served = gateway.read(sources)
    models = read_models(sources)
    options = carried.restrict(runs.read_work(sources, models, carried.servers))
    channels, extras = read_channels(sources)
    admins, allowed = frozenset(read_accounts(general["admins"], sources)), read_allowed(sources, channels)
    people, transcriber, network = (
        read_people(sources),
        read_endpoint(sources, "TRANSCRIPTION", "/audio/transcriptions"),
        read_network(sources, cwd),
    )
    sources.warn_of_other_variables()
    return Settings(
        home=sources.home,
        database_url=read_database_url(general["database_url"], sources.home, cwd),
        models=models,
        transcriber=transcriber,
        network=network,
        people=people,
        sandbox=sandbox,
        sandbox_limits=limits,
        admins=admins,
        allowed=allowed,
        channels=channels,
        channel_extras=extras,
        timezone=_timezone(general["timezone"]),
        language=_language(general["language"]),
        json_log=general["log_format"].choice(("text", "json"), "text") == "json",
        work=options,
        from_deerflow=sources.deerflow,
        foreign_skills=carried.skills,
        gateway=served,
        max_runs=general["max_runs"].number(256),
        max_commands=general["max_commands"].number(16),
        keep_days=general["keep_days"].number(30, least=0),
        secrets=frozenset(
            sources.secrets()
            | {*options.mcp.secrets}
            | {text for book in options.runbooks.values() for text in book.secrets}
            | {model.api_key for model in models if model.api_key}
        ),
        files=tuple(dict.fromkeys(sources.files)),
        overrides=sources.overrides,
        warnings=tuple(dict.fromkeys([*deerflow_settings.report(sources), *sources.warnings])),
    )


def _timezone(value: Value) -> tzinfo:
    if not value:
        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            raise SettingsError(
                "This machine's time zone cannot be read. Set CHITAL_TIMEZONE, as in Asia/Shanghai."
            ) from None
    if zone := time_zones.named(value.text()):
        return zone
    raise value.error("is not a time zone. Use a name such as Asia/Shanghai, Europe/Berlin or UTC")


def _language(value: Value) -> Literal["en", "zh"]:
    code = re.split(r"[-_.]", value.keyword())[0]
    if code in ("zh", "chinese", "中文", "简体中文"):
        return "zh"
    if code in ("", "en", "english"):
        return "en"
    raise value.error("must be en or zh")
