"""Reads each platform's credentials, and the users who may talk to the bot there."""

import re
from collections.abc import Collection
from dataclasses import replace

from agent_core.identity.authority import LOCAL_OWNER
from agent_core.settings import SettingsSources
from agent_core.settings.values import QUOTES, Value
from bot.settings.network import proxy_url
from bot.settings.sources import Sources
from channels.platforms import PLATFORMS

Account = tuple[str, str]  # a platform and a user id


def read_channels(sources: Sources) -> tuple[dict[str, dict[str, str]], dict[str, dict[str, str]]]:
    """Return the options of the platforms that will start, and the optional ones of every platform."""
    sources.warn_of_other_keys(sources.config["channels"], PLATFORMS)
    channels, extras = {}, {}
    for name, platform in PLATFORMS.items():
        if not platform.adapter:  # its plugin failed to load
            continue
        section = sources.config["channels"][name]
        optional = (*platform.optional, "proxy")
        keys = (*platform.required, *optional)
        sources.warn_of_other_keys(section, [*keys, "enabled", "allowed_users"])
        values = {key: _setting(sources, name, key) for key in keys}
        extras[name] = {key: read_option(key, values[key]) for key in optional if values[key]}
        given = [values[key] for key in platform.required if values[key]]
        if section["enabled"] and not section["enabled"].parse(bool, "true or false"):
            if any(value.origin != section.origin for value in given):
                sources.warn(section["enabled"], f"keeps {name} off, though its credentials are set")
        elif len(given) == len(platform.required):
            channels[name] = {key: read_option(key, values[key]) for key in platform.required} | extras[name]
        elif given or section["enabled"]:
            missing = " and ".join(f"{name}_{key}".upper() for key in platform.required if not values[key])
            raise (given[0] if given else section["enabled"]).error(f"is not enough. Set {missing} too")
    return channels, extras


def read_allowed(sources: Sources, starting: Collection[str]) -> dict[str, frozenset[str]]:
    """Return the ids of the allowed users, by platform."""
    allowed = {}
    for name in PLATFORMS:
        value = _setting(sources, name, "allowed_users")
        words = [re.sub(rf"(?i)^{name}:", "", word) for word in value.words()]
        allowed[name] = frozenset(word if word == "*" else _user_id(word, value) for word in words)
        if name in starting and not words and (value.written == [] or sources.deerflow):
            sources.warn(
                value,
                "lists no one, which admits nobody but admins (in DeerFlow, everyone). "
                f'List ids there or in {name.upper()}_ALLOWED_USERS, or "*"',
            )
    return allowed


def read_accounts(value: Value, sources: SettingsSources, *, local: bool = False) -> tuple[Account, ...]:
    """Read a list of `platform:user-id`. With `local`, it may also name the owner of this machine."""
    accounts = []
    for word in value.words():
        platform, _, user = word.partition(":")
        if not (platform.isalpha() and user):
            raise value.error(f"must list platform:user-id pairs, such as {next(iter(PLATFORMS))}:12345")
        if local and (platform.lower(), user.lower()) == LOCAL_OWNER:
            accounts.append(LOCAL_OWNER)
        elif platform.lower() in PLATFORMS:
            accounts.append((platform.lower(), _user_id(user, value)))
        else:
            sources.warn(value, f"has an entry that is skipped. The platforms are: {', '.join(PLATFORMS)}")
    return tuple(dict.fromkeys(accounts))


def read_people(section: Value, sources: SettingsSources) -> tuple[tuple[Account, ...], ...]:
    """Read the accounts of each person who has more than one."""
    people: list[tuple[Account, ...]] = []
    for value in section.section().values():
        accounts = read_accounts(value, sources, local=True)
        if any(account in earlier for earlier in people for account in accounts):
            raise value.error("has an account of an earlier person. List each account once")
        people.append(accounts)
    return tuple(people)


def _setting(sources: Sources, platform: str, key: str) -> Value:
    return sources.variable(f"{platform}_{key}".upper()) or sources.config["channels"][platform][key]


def read_option(key: str, value: Value) -> str:
    """Check one option of a platform. The name of the option decides which form it must have."""
    if key == "proxy":
        return "direct" if value.text().lower() == "direct" else proxy_url(value)
    if key.endswith("_only"):
        return "yes" if value.parse(bool, "true or false") else ""
    if key == "bot_name":
        return " ".join(value.prose().strip(QUOTES).split())  # a copied mention ends in an odd space
    if key == "ws_url":
        return "ws" + replace(value, written=re.sub(r"(?i)^ws(s?):", r"http\1:", value.text())).url()[4:]
    return value.url("/bot") if key.endswith(("_url", "domain")) else value.credential()


def _user_id(word: str, value: Value) -> str:
    if not re.fullmatch(r"-?\w[\w.@-]*", word):
        found = "a @username" if word.startswith("@") else "something"
        raise value.error(
            f"has {found} in place of a user id. The bot tells people their id: send it /whoami"
        )
    return word
