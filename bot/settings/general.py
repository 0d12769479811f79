"""The general settings, which belong to no feature."""

import re
from datetime import tzinfo
from typing import Annotated, Literal

import tzlocal
from pydantic import InstanceOf

from agent_core.common import time_zones
from agent_core.llm.servers import endpoint_variables
from agent_core.settings import Section, SettingsError, SettingsSources, Value, reader, setting
from agent_core.settings.field_types import AS_KEYWORD, Count, CountOrZero
from bot.settings.database import read_database_url
from bot.settings.platforms import Account, read_accounts, read_people

_LANGUAGE_NAMES = {"chinese": "zh", "中文": "zh", "简体中文": "zh", "english": "en"}
_ACCOUNTS_SCHEMA = {"type": ["array", "string"], "items": {"type": "string"}}


def _read_language(value: Value, _: SettingsSources) -> str:
    code = re.split(r"[-_.]", value.keyword())[0]
    return _LANGUAGE_NAMES.get(code, code)


class GeneralSettings(Section):
    """These settings apply to the whole bot."""

    heading = "General"
    other_variables = endpoint_variables(
        TRANSCRIPTION="the transcription of [voice notes](commands.md#voice-notes)"
    ) | {
        "CHITAL_SANDBOX": (
            "`auto`",
            "The [sandbox](../operations/sandbox.md): `auto` (bubblewrap, or else Docker), `bubblewrap`, "
            "`docker`, `kubernetes`, `host` (no isolation) or `none`",
        )
    }

    database_url: Annotated[str, reader(read_database_url)] = setting(
        "",
        "`sqlite:///PATH`, or `postgresql://USER:PASSWORD@HOST/NAME`: "
        "see [PostgreSQL](../operations/postgresql.md)",
        variable="CHITAL_DATABASE_URL",
        shown_default="`chital.db` in the data folder",
        repr=False,
    )
    admins: Annotated[frozenset[Account], reader(read_accounts)] = setting(
        frozenset(),
        "The admins, each as `platform:user-id`, separated by commas. Admins are allowed users too",
        variable="CHITAL_ADMINS",
        schema=_ACCOUNTS_SCHEMA,
    )
    people: Annotated[tuple[tuple[Account, ...], ...], reader(read_people)] = setting(
        (),
        "[Accounts that belong to one person](../guides/team.md#linked-accounts)",
        schema={"type": "object", "additionalProperties": _ACCOUNTS_SCHEMA},
    )
    timezone: Annotated[
        InstanceOf[tzinfo] | None, reader(lambda value, _: time_zones.find_by_name(value.text()) or "unknown")
    ] = setting(
        None,
        "The name of a time zone, such as `Asia/Shanghai`",
        variable="CHITAL_TIMEZONE",
        shown_default="the machine's",
        problem="is not a time zone. Use a name such as Asia/Shanghai, Europe/Berlin or UTC",
        schema={"type": "string"},
    )
    language: Annotated[Literal["en", "zh"], reader(_read_language)] = setting(
        "en",
        "`en` or `zh`: the language of the bot's own texts, if the platform does not give the user's",
        variable="CHITAL_LANGUAGE",
        problem="must be en or zh",
    )
    log_format: Annotated[Literal["text", "json"], AS_KEYWORD] = setting(
        "text", "`text` or [`json`](../operations/monitoring.md#logs)", variable="CHITAL_LOG_FORMAT"
    )
    max_runs: Count = setting(256, "Maximum runs at the same time. Others wait", variable="CHITAL_MAX_RUNS")
    max_commands: Count = setting(
        16, "Maximum sandbox commands at the same time. Others wait", variable="CHITAL_MAX_COMMANDS"
    )
    keep_days: CountOrZero = setting(
        30,
        "Days until the files of an idle conversation are deleted. `0` keeps them for ever",
        variable="CHITAL_KEEP_DAYS",
    )


def machine_timezone() -> tzinfo:
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        raise SettingsError(
            "This machine's time zone cannot be read. Set CHITAL_TIMEZONE, as in Asia/Shanghai."
        ) from None
