"""Which sandbox runs commands, and within what limits."""

import re
import unicodedata
from dataclasses import asdict

from agent_core.sandbox import SANDBOX_KINDS, allowed_hosts
from agent_core.sandbox.interface import SandboxLimits
from bot.settings.sources import Sources
from bot.settings.values import QUOTES, Value


def read_sandbox(sources: Sources) -> tuple[str, SandboxLimits]:
    return sources.variable("CHITAL_SANDBOX").choice(SANDBOX_KINDS, "auto"), _sandbox_limits(sources)


def _sandbox_limits(sources: Sources) -> SandboxLimits:
    section, defaults = sources.config["sandbox"], asdict(SandboxLimits())
    sources.warn_of_other_keys(section, defaults)
    numbers = {key: section[key].number(usual) for key, usual in defaults.items() if isinstance(usual, int)}
    allowed = sources.variable("CHITAL_SANDBOX_ALLOW_HOSTS") or section["allow_hosts"]
    index = sources.variable("CHITAL_SANDBOX_PIP_INDEX_URL") or section["pip_index_url"]
    image = sources.variable("CHITAL_SANDBOX_IMAGE") or section["image"]
    return SandboxLimits(
        **numbers,
        allow_hosts=tuple(host for value in allowed.entries() for host in _hosts(value, sources)),
        pip_index_url=_package_index(index) if index else "",
        image=_image(image) if image else "",
    )


def _hosts(value: Value, sources: Sources) -> list[str]:
    text = unicodedata.normalize("NFKC", value.text())
    if text.startswith("[") and not re.match(r"\[[\da-fA-F:.]+\]", text):  # a list, not an IPv6 address
        text = text[1:].removesuffix("]")
    words = re.findall(rf"[^\s,;、{QUOTES}]+", text)
    if any(re.search(r"[^/]/[^/]", word) for word in words):
        sources.warn(value, "has a URL with a path. The whole host is allowed, not only that path")
    try:
        return [allowed_hosts.normalize_entry(word) for word in words]
    except ValueError:
        raise value.error(
            "holds something that is not a host. Write example.com, example.com:8443 or *.example.com, "
            "with no user name or password"
        ) from None


def _image(value: Value) -> str:
    if not re.fullmatch(r"\w[\w./:@-]*", value.text(), re.ASCII) or re.search(r"\.\.|//", value.text()):
        raise value.error("must be the name of an image, like registry.example.com/team/sandbox:1")
    return value.text()


def _package_index(value: Value) -> str:
    url = value.url()
    try:
        allowed_hosts.normalize_entry(url)
    except ValueError:
        raise value.error(
            "must be a URL like https://pypi.org/simple, with no user name or password: commands can read it"
        ) from None
    return url
