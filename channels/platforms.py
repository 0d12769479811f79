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
    # For `chital init` and `chital doctor`:
    title: str = ""
    guide: str = ""  # where the credentials come from
    questions: tuple[tuple[str, str], ...] = ()  # optional settings worth asking for, each with a hint
    manifest: str = ""  # a function from the command menu to what the platform's console takes
    sdk: str = ""  # the module that the adapter needs
    package: str = ""  # what installs it

    def open(self, options: Mapping[str, str]) -> Channel:
        channel: Channel = pkgutil.resolve_name(self.adapter)(**options)
        return channel


PLATFORMS = {
    "telegram": Platform(
        "channels.telegram:TelegramChannel",
        ("bot_token",),
        ("api_url",),
        title="Telegram",
        guide="Send /newbot to @BotFather, and paste the token that it gives you.",
        sdk="telegram",
        package="python-telegram-bot",
    ),
}
