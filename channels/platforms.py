"""The platforms that can be configured. An adapter, and so its SDK, is imported only when it is used."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass

from channels.base import Channel


@dataclass(frozen=True)
class Platform:
    """Each setting is the variable NAME_KEY, the YAML key channels.name.key, and a keyword of the adapter."""

    adapter: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # besides `proxy`, which every adapter takes

    def open(self, options: Mapping[str, str]) -> Channel:
        channel: Channel = pkgutil.resolve_name(self.adapter)(**options)
        return channel


PLATFORMS = {
    "telegram": Platform("channels.telegram:TelegramChannel", ("bot_token",), ("api_url",)),
}
