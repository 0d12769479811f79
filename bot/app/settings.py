"""Loads the settings, with the section of every feature."""

import os
import re
from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Literal

import tzlocal

from agent_core.common import time_zones
from agent_core.common.by_type import ByType
from bot.app.features import FEATURES
from bot.compat import deerflow_settings
from bot.settings import gateway, policy, runs
from bot.settings.database import read_database_url
from bot.settings.model import Settings
from bot.settings.models import read_models
from bot.settings.network import read_network
from bot.settings.platforms import read_accounts, read_allowed, read_channels, read_people
from bot.settings.sandbox import read_sandbox
from bot.settings.servers import read_endpoint
from bot.settings.sources import Sources
from bot.settings.values import SettingsError, Value

# Each is a key of config.yaml, and the variable CHITAL_KEY.
GENERAL = (
    *("database_url", "admins", "timezone", "language", "log_format"),
    *("max_runs", "max_commands", "keep_days"),
)
SECTIONS = [feature.settings for feature in FEATURES if feature.settings]
KEYS = (
    *GENERAL,
    *runs.KEYS,
    *runs.SECTIONS,
    *gateway.KEYS,
    *policy.KEYS,
    *(key for section in SECTIONS for key in section.keys),
    "models",
    "channels",
    "sandbox",
    "people",
)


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
    sources.mcp_servers = carried.servers
    sections = ByType([runs.read(sources, models), carried.restrict(policy.read(sources)), carried.skills])
    sections.add(*(section.read(sources, models) for section in SECTIONS))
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
        sections=sections,
        from_deerflow=sources.deerflow,
        gateway=served,
        max_runs=general["max_runs"].number(256),
        max_commands=general["max_commands"].number(16),
        keep_days=general["keep_days"].number(30, least=0),
        secrets=frozenset(
            sources.secrets()
            | {text for section in sections for text in getattr(section, "secrets", ())}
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
    if zone := time_zones.find_by_name(value.text()):
        return zone
    raise value.error("is not a time zone. Use a name such as Asia/Shanghai, Europe/Berlin or UTC")


def _language(value: Value) -> Literal["en", "zh"]:
    code = re.split(r"[-_.]", value.keyword())[0]
    if code in ("zh", "chinese", "中文", "简体中文"):
        return "zh"
    if code in ("", "en", "english"):
        return "en"
    raise value.error("must be en or zh")
