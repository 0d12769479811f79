"""The section `hooks`."""

import re

from agent_core.features.alerts.settings import Hook
from agent_core.sandbox import allowed_hosts
from bot.settings.gateway import SHORTEST_TOKEN
from bot.settings.policy import refuse_other_keys, room_name
from bot.settings.sources import Sources
from bot.settings.values import Value

KEYS = ("hooks",)  # of config.yaml


def read(sources: Sources) -> dict[str, Hook]:
    """By their names in lower case."""
    section = sources.config["hooks"]
    named = section.named()
    if not all(re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) for name in named):
        raise section.error("has a name that cannot be part of a URL. Use up to 64 letters, digits, - and _")
    return {name.lower(): _hook(name.lower(), entry, sources) for name, entry in named.items()}


def _hook(name: str, entry: Value, sources: Sources) -> Hook:
    refuse_other_keys(entry, ("token", "chat", "allow_hosts", "investigate", "instructions"))
    if not (token := entry["token"].credential()):
        raise entry.error("has no token. Add one, such as `token: $ALERT_TOKEN`, for its senders to present")
    if len(token) < SHORTEST_TOKEN:
        sources.warn(entry["token"], "is short enough to be guessed. Make one with `openssl rand -hex 24`")
    platform, _, chat = room_name(entry["chat"], entry["chat"].text()).partition(":")
    return Hook(
        name,
        token,
        platform,
        chat,
        allow_hosts=_hosts(entry["allow_hosts"]),
        investigate=entry["investigate"].switch(default=True),
        instructions=entry["instructions"].prose(),
    )


def _hosts(value: Value) -> tuple[str, ...]:
    words = (word for entry in value.entries() for word in entry.text().replace(",", " ").split())
    try:
        return tuple(map(allowed_hosts.normalize_entry, words))
    except ValueError:
        raise value.error(
            "holds something that is not a host. Write example.com, example.com:8443 or *.example.com"
        ) from None
