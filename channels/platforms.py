"""Lists the platforms that can be configured. An adapter and its SDK are imported only when used."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass

from channels.base import Channel


@dataclass(frozen=True)
class Platform:
    """Describes a chat platform: its adapter, its settings, and how to set it up.

    Each setting is the variable NAME_KEY, the YAML key channels.name.key, and a keyword of the adapter.
    """

    adapter: str  # "module:Class"; empty for a plugin that failed to load
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()  # besides `proxy`, which every adapter takes
    user_id: str = r"\w[\w.@-]{0,127}"  # the pattern that distinguishes a user id from a name
    # For `chital init` and `chital doctor`:
    title: str = ""
    guide: str = ""  # where the credentials come from
    questions: tuple[tuple[str, str], ...] = ()  # optional settings worth asking for, each with a hint
    manifest: str = ""  # "module:function" that turns the command menu into an app manifest
    sdk: str = ""  # the module that the adapter needs
    package: str = ""  # the package that installs that module

    def open(self, options: Mapping[str, str]) -> Channel:
        """Import the adapter and create it with these settings."""
        channel: Channel = pkgutil.resolve_name(self.adapter)(**options)
        return channel


# Plugins add theirs when the application is imported.
PLATFORMS = {
    "telegram": Platform(
        "channels.telegram:TelegramChannel",
        ("bot_token",),
        ("api_url",),
        user_id=r"[0-9]{1,20}",
        title="Telegram",
        guide="Send /newbot to @BotFather, and paste the token that it gives you.",
        sdk="telegram",
        package="python-telegram-bot",
    ),
    "slack": Platform(
        "channels.slack:SlackChannel",
        ("bot_token", "app_token"),
        ("api_url", "mention_only"),
        user_id=r"[UW][A-Z0-9]{1,30}",
        title="Slack",
        guide="At api.slack.com/apps, create an app from the manifest and install it. Paste its bot token "
        "(xoxb-), and an app-level token (xapp-) with the scope connections:write.",
        manifest="channels.slack.manifest:manifest",
        sdk="slack_bolt",
        package="slack-bolt",
    ),
    "wecom": Platform(
        "channels.wecom:WeComChannel",
        ("bot_id", "bot_secret"),
        ("ws_url", "bot_name"),
        title="WeCom",
        guide="Create an AI bot in WeCom's admin console, in API mode with a long connection. "
        "Paste its Bot ID and Secret. For groups, also put its name in .env as WECOM_BOT_NAME.",
        sdk="cryptography",
        package="cryptography",
    ),
    "feishu": Platform(
        "channels.feishu:FeishuChannel",
        ("app_id", "app_secret"),
        ("domain", "mention_only"),
        user_id=r"ou_\w{1,64}",
        title="Feishu or Lark",
        guide="Create a self-built app with a bot at open.feishu.cn/app, as docs/start/feishu.md describes. "
        "Paste its App ID and App Secret.",
        questions=(("domain", "https://open.larksuite.com for Lark"),),
        sdk="lark_oapi",
        package="lark-oapi",
    ),
}
