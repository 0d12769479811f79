"""Checks a plugin's `Platform`, which then gets settings, `init` and `doctor` like any other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from typing import Any

from bot.app import plugins
from bot.app.plugins import InvalidPluginError
from channels.base import Channel
from channels.platforms import PLATFORMS, Platform

PLUGIN_TYPE = Platform
NAME_PATTERN = re.compile("[a-z]{2,20}")

_SETTING_NAME = re.compile("(?!(enabled|allowed_users|proxy)$)[a-z][a-z0-9_]*")
_RESERVED = {
    *PLATFORMS,
    *("web", "client", "terminal", "local", "hook"),  # the platforms of our own threads and accounts
    *("run", "restore"),  # lock files, which share a folder with those of the platforms
    *("chital", "openai", "anthropic"),  # prefixes of other variables
}


@dataclass(frozen=True, kw_only=True)
class _PluginPlatform(Platform):
    name: str

    def open(self, options: Mapping[str, str]) -> Channel:
        try:
            channel = super().open(options)
        except SystemExit as error:  # it would end the whole process
            raise RuntimeError(f"{self.adapter} called sys.exit({error})") from error
        if not (isinstance(channel, Channel) and hasattr(channel, "capabilities")):
            raise TypeError(f"{self.adapter} is not a bot.plugins.Channel with capabilities")
        channel.name = self.name
        return channel


def reserved_names() -> set[str]:
    return _RESERVED


def adapt(entry: EntryPoint, platform: Platform) -> Platform:
    if not (platform.adapter and isinstance(platform.adapter, str)):
        raise InvalidPluginError('its adapter must be a string, as in "package.module:Class"')
    if not platform.required or isinstance(platform.required, str) or isinstance(platform.optional, str):
        raise InvalidPluginError("its settings must be tuples of names, with at least one that is required")
    for key in (*platform.required, *platform.optional, *dict(platform.questions)):
        if not _SETTING_NAME.fullmatch(key):
            raise InvalidPluginError(f"its setting {key!r} must match {_SETTING_NAME.pattern}")
    re.compile(platform.user_id)
    fields: dict[str, Any] = vars(platform) | {"package": platform.package or plugins.package_of(entry)}
    return _PluginPlatform(**fields, name=entry.name)


def register() -> None:
    """Add the plugins' platforms to ours.

    One that failed to load is added without an adapter, so that settings which name it stay valid.
    """
    for entry in plugins.installed()["channels"]:
        if NAME_PATTERN.fullmatch(entry.name) and entry.name not in _RESERVED:
            PLATFORMS[entry.name] = plugins.load("channels").values.get(entry.name, Platform("", ()))
