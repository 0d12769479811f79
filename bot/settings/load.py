"""The settings as the rest of the program sees them."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import tzlocal

from agent_core import zones
from agent_core.agent.options import Options
from agent_core.models.spec import ModelSpec
from agent_core.sandbox import hosts
from agent_core.sandbox.base import Limits
from bot.settings import work
from bot.settings.media import read_endpoint
from bot.settings.models import read_models
from bot.settings.network import read_network
from bot.settings.platforms import read_accounts, read_allowed, read_channels, read_people
from bot.settings.sources import Sources
from bot.settings.values import QUOTES, SettingsError, Value

SANDBOXES = ("auto", "bubblewrap", "none")
# Each is a key of config.yaml, and the variable CHITAL_KEY.
GENERAL = (
    *("database_url", "admins", "timezone", "language"),
    *("max_runs", "max_commands", "keep_days"),
)


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str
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
    work: Options
    max_runs: int
    max_commands: int
    keep_days: int  # 0 keeps for ever
    secrets: frozenset[str] = field(repr=False)
    files: tuple[Path, ...]  # those that were read
    overrides: Mapping[str, Value] = field(repr=False)  # the variables that outrank the data folder's .env
    warnings: tuple[str, ...]


def load_settings(environ: Mapping[str, str] | None = None, cwd: Path | None = None) -> Settings:
    """Raises `SettingsError`, and changes nothing on disk or in the environment."""
    cwd = (cwd or Path.cwd()).resolve()
    sources = Sources(os.environ if environ is None else environ, cwd)
    config = sources.config
    sources.warn_of_other_keys(
        config, [*GENERAL, *work.KEYS, *work.SECTIONS, "models", "channels", "sandbox", "people"]
    )
    general = {key: sources.variable(f"CHITAL_{key.upper()}") or config[key] for key in GENERAL}
    sandbox = sources.variable("CHITAL_SANDBOX").choice(SANDBOXES, "auto")
    limits = _sandbox_limits(sources)
    models = read_models(sources)
    options = work.read_work(sources, models)
    channels, extras = read_channels(sources)
    admins, allowed = frozenset(read_accounts(general["admins"], sources)), read_allowed(sources)
    people, transcriber, network = (
        read_people(sources),
        read_endpoint(sources, "TRANSCRIPTION", "/audio/transcriptions"),
        read_network(sources, cwd),
    )
    sources.warn_of_other_variables()
    return Settings(
        home=sources.home,
        database_url=_database_url(general["database_url"], sources.home, cwd),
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
        work=options,
        max_runs=general["max_runs"].number(256),
        max_commands=general["max_commands"].number(16),
        keep_days=general["keep_days"].number(30, least=0),
        secrets=frozenset(
            sources.secrets() | {*options.mcp.secrets} | {model.api_key for model in models if model.api_key}
        ),
        files=tuple(sources.files),
        overrides=sources.overrides,
        warnings=tuple(dict.fromkeys(sources.warnings)),
    )


def _sandbox_limits(sources: Sources) -> Limits:
    section, defaults = sources.config["sandbox"], asdict(Limits())
    sources.warn_of_other_keys(section, defaults)
    numbers = {key: section[key].number(usual) for key, usual in defaults.items() if isinstance(usual, int)}
    allowed = sources.variable("CHITAL_SANDBOX_ALLOW_HOSTS") or section["allow_hosts"]
    index = sources.variable("CHITAL_SANDBOX_PIP_INDEX_URL") or section["pip_index_url"]
    return Limits(
        **numbers,
        allow_hosts=tuple(host for value in allowed.entries() for host in _hosts(value, sources)),
        pip_index_url=_package_index(index) if index else "",
    )


def _hosts(value: Value, sources: Sources) -> list[str]:
    text = unicodedata.normalize("NFKC", value.text())
    if text.startswith("[") and not re.match(r"\[[\da-fA-F:.]+\]", text):  # a list, not an IPv6 address
        text = text[1:].removesuffix("]")
    words = re.findall(rf"[^\s,;、{QUOTES}]+", text)
    if any(re.search(r"[^/]/[^/]", word) for word in words):
        sources.warn(value, "has a URL with a path. The whole host is allowed, not only that path")
    try:
        return [hosts.entry(word) for word in words]
    except ValueError:
        raise value.error(
            "holds something that is not a host. Write example.com, example.com:8443 or *.example.com, "
            "with no user name or password"
        ) from None


def _package_index(value: Value) -> str:
    url = value.url()
    try:
        hosts.entry(url)
    except ValueError:
        raise value.error(
            "must be a URL like https://pypi.org/simple, with no user name or password: commands can read it"
        ) from None
    return url


def _database_url(value: Value, home: Path, cwd: Path) -> str:
    file = home / "chital.db"
    if value:
        if not (match := re.fullmatch(r"(?i)sqlite:///(?!:memory:)([^?]+)", value.text())):
            raise value.error("must be sqlite:///PATH, as this version keeps its data only in a SQLite file")
        file = Value(value.name, value.origin, unquote(match[1]).replace("$", "$$")).path(cwd, {})
    return "sqlite:///" + str(file).replace("%", "%25").replace("?", "%3F")


def _timezone(value: Value) -> tzinfo:
    if not value:
        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError, OSError):
            raise SettingsError(
                "This machine's time zone cannot be read. Set CHITAL_TIMEZONE, as in Asia/Shanghai."
            ) from None
    if zone := zones.named(value.text()):
        return zone
    raise value.error("is not a time zone. Use a name such as Asia/Shanghai, Europe/Berlin or UTC")


def _language(value: Value) -> Literal["en", "zh"]:
    code = re.split(r"[-_.]", value.text().lower())[0]
    if code in ("zh", "chinese", "中文", "简体中文"):
        return "zh"
    if code in ("", "en", "english"):
        return "en"
    raise value.error("must be en or zh")
