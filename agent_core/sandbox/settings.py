"""The settings of the sandbox: what commands may use, and which hosts they may reach."""

import re
import unicodedata
from typing import Annotated

from agent_core.sandbox.allowed_hosts import normalize_entry
from agent_core.settings import Section, SettingsSources, Value, reader, setting
from agent_core.settings.field_types import Count, CountOrZero
from agent_core.settings.values import QUOTES


def _read_hosts(value: Value, sources: SettingsSources) -> list[str]:
    hosts: list[str] = []
    for entry in value.entries():
        text = unicodedata.normalize("NFKC", entry.text())
        if text.startswith("[") and not re.match(r"\[[\da-fA-F:.]+\]", text):  # a list, not an IPv6 address
            text = text[1:].removesuffix("]")
        words = re.findall(rf"[^\s,;、{QUOTES}]+", text)
        if any(re.search(r"[^/]/[^/]", word) for word in words):
            sources.warn(entry, "has a URL with a path. The whole host is allowed, not only that path")
        try:
            hosts += map(normalize_entry, words)
        except ValueError:
            raise entry.error(
                "holds something that is not a host. Write example.com, example.com:8443 or *.example.com, "
                "with no user name or password"
            ) from None
    return hosts


def _read_package_index(value: Value, _: SettingsSources) -> str:
    normalize_entry(value.url())  # raises ValueError for a URL with a login
    return value.url()


def _read_image(value: Value, _: SettingsSources) -> str:
    if not re.fullmatch(r"(?!.*(\.\.|//))\w[\w./:@-]*", value.text(), re.ASCII):
        raise value.error("must be the name of an image, like registry.example.com/team/sandbox:1")
    return value.text()


AllowedHosts = Annotated[tuple[str, ...], reader(_read_hosts)]


class SandboxLimits(Section):
    """These settings limit the resources and the hosts that commands may use."""

    heading = "Sandbox"
    config_key = "sandbox"

    memory_mb: Count = setting(2048, "Maximum memory of all of a command's processes together")
    disk_mb: Count = setting(
        5120, "All that one conversation's folder may hold", variable="CHITAL_SANDBOX_DISK_MB"
    )
    reserve_mb: CountOrZero = setting(
        512,
        "Free disk that is kept for the database. Commands, file tools and uploads cannot use it",
        variable="CHITAL_SANDBOX_RESERVE_MB",
    )
    processes: Count = setting(256, "Maximum processes and threads of a command")
    file_mb: Count = setting(1024, "Maximum size of each file that a command writes")
    output_mb: Count = setting(10, "Maximum output that is kept from a command. The middle is dropped")
    allow_hosts: AllowedHosts = setting(
        (),
        "The only hosts that a command can reach: see [Sandbox](../operations/sandbox.md)",
        variable="CHITAL_SANDBOX_ALLOW_HOSTS",
    )
    pip_index_url: Annotated[str, reader(_read_package_index)] = setting(
        "",
        "The package index for `pip install`. Its host is allowed too",
        variable="CHITAL_SANDBOX_PIP_INDEX_URL",
        problem="must be a URL like https://pypi.org/simple, with no user name or password: "
        "commands can read it",
    )
    containers: Count = setting(32, "Maximum containers, busy and idle, in each of the bot's processes")
    image: Annotated[str, reader(_read_image)] = setting(
        "", "Your own image, in place of the one that Chital builds", variable="CHITAL_SANDBOX_IMAGE"
    )

    @property
    def reachable(self) -> tuple[str, ...]:
        """The allowed hosts, with the host of the package index."""
        index = [normalize_entry(self.pip_index_url)] if self.pip_index_url else []
        return tuple(dict.fromkeys([*self.allow_hosts, *index]))
