"""One setting as it was written, and the ways to read it.

Any value may be a secret pasted in the wrong place, so no message here repeats one.
"""

import ipaddress
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")

REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
QUOTES = "\"'“”‘’"
LARGEST_NUMBER = 10**9
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class SettingsError(Exception):
    """Its text is one line that names the setting, where it was read, and the remedy."""


@dataclass(frozen=True)
class Value:
    name: str
    origin: str
    written: Any = field(default=None, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # what $NAME may refer to
    literal: bool = False  # it is never a $NAME

    def __str__(self) -> str:
        return f"{self.name} in {self.origin}" if self.name else self.origin

    def __bool__(self) -> bool:
        """An empty value counts as not set."""
        return bool(self.written.strip()) if isinstance(self.written, str) else self.written is not None

    def error(self, problem: str) -> SettingsError:
        return SettingsError(f"{self} {problem}.")

    @property
    def raw(self) -> Any:
        # Resolved only when read, so that a section that is switched off may name variables that are unset.
        text = self.written if isinstance(self.written, str) and not self.literal else ""
        if reference := REFERENCE.fullmatch(text.strip()):
            name = reference[1]
            if value := self.variables.get(name.upper()):
                return value
            shown = name if name.isupper() else "a variable"
            raise self.error(f"refers to {shown}, which is not set. Set it in the environment or in .env")
        return self.written

    def section(self) -> dict[str, Self]:
        if self and not isinstance(self.written, dict):
            raise self.error("must be a section. Write indented `key: value` lines")
        keys = {normal_key(key): value for key, value in (self.written if self else {}).items()}
        return {key: self._child(f".{key}", value) for key, value in keys.items()}

    def named(self) -> dict[str, Self]:
        """A section, with its keys as they were written."""
        pairs = self.written.items() if self.section() else ()
        return {str(key).strip(): self._child(f".{normal_key(key)}", item) for key, item in pairs}

    def __getitem__(self, key: str) -> Self:
        return self.section().get(key, self._child(f".{key}", None))

    def entries(self) -> list[Self]:
        """A lone item stands for a list of one."""
        if isinstance(self.written, list):
            return [self._child(f"[{index}]", item) for index, item in enumerate(self.written)]
        return [self] if self else []

    def _child(self, step: str, written: object) -> Self:
        if isinstance(written, type(self)):  # moved here by a translation, it keeps the name that people know
            return written
        return replace(self, name=(self.name + step).lstrip("."), written=written)

    def tree(self) -> Any:
        """The value with its keys as written and every $NAME filled in."""
        if isinstance(self.written, dict):
            return {key: self._child("", item).tree() for key, item in self.written.items()}
        return [entry.tree() for entry in self.entries()] if isinstance(self.written, list) else self.raw

    def parse(self, kind: type[T], expected: str) -> T:
        from pydantic import TypeAdapter, ValidationError  # slow to load, and only some YAML needs it

        try:
            return TypeAdapter(kind).validate_python(self.tree())
        except ValidationError:
            raise self.error(f"must be {expected}") from None

    def prose(self) -> str:
        if self and type(self.raw) not in (str, int):
            raise self.error("must be text. Put it in quotes")
        return str(self.raw).strip() if self else ""

    def text(self) -> str:
        text = self.prose().strip(QUOTES).strip()  # `docker run --env-file` keeps the quotes
        if not text.isprintable():
            raise self.error("holds a line break or an invisible character. Type it again")
        return text

    def keyword(self) -> str:
        """In lower case, even if it was typed in full-width letters."""
        return unicodedata.normalize("NFKC", self.text()).lower()

    def credential(self) -> str:
        if not re.fullmatch(r"[!-~]*", text := self.text()):
            raise self.error("holds a space or a character that no key has. Copy it again")
        return text

    def number(self, default: int, least: int = 1) -> int:
        if not self:
            return default
        text = (str(self.written) if type(self.written) is float else self.text()).removesuffix(".0")
        if not re.fullmatch(r"\d{1,10}", text) or not least <= int(text) <= LARGEST_NUMBER:
            raise self.error(f"must be a whole number from {least} to {LARGEST_NUMBER}, such as {default}")
        return int(text)

    def choice(self, choices: Collection[str], default: str) -> str:
        if (text := self.keyword() or default) not in choices:
            raise self.error(f"must be one of: {', '.join(choices)}")
        return text

    def switch(self, *, default: bool) -> bool:
        if isinstance(self.written, bool):
            return self.written
        return self.choice((*_YES, *_NO), "on" if default else "off") in _YES

    def words(self) -> list[str]:
        text = unicodedata.normalize("NFKC", ",".join(entry.text() for entry in self.entries()))
        return re.findall(rf"[^\s,;、\[\]{QUOTES}]+", ":".join(part.strip() for part in text.split(":")))

    def path(self, cwd: Path, variables: Mapping[str, str]) -> Path:
        try:
            return (cwd / Path(Template(self.text()).substitute(variables)).expanduser()).resolve()
        except (KeyError, ValueError, RuntimeError, OSError):
            raise self.error("has a $ or a ~ that stands for nothing. Write the full path") from None

    def url(self, *surplus: str) -> str:
        """Without a final slash, and without any of the `surplus` endings."""
        text = self.text()
        try:
            parts = urlsplit(text if "://" in text else f"//{text}")
            host, _ = parts.hostname or "", parts.port  # reading the port checks it
        except ValueError:
            host = ""
        if not re.fullmatch(r"[\w.:-]+", host) or re.search(r"[\s?#]|^https?:?/(?!/)", text):
            raise self.error("is not a plain URL. Write it like https://example.com/path")
        if not parts.scheme:
            # Guessing wrong would either fail obscurely or send a key unencrypted.
            if not is_loopback(host):
                raise self.error("has no scheme. Start it with https:// or http://")
            parts = parts._replace(scheme="http")
        if parts.scheme not in ("http", "https"):
            raise self.error("must start with https:// or http://")
        path = parts.path.rstrip("/")
        for ending in surplus:
            path = path.removesuffix(ending)
        return parts._replace(path=path).geturl()


def normal_key(key: object) -> str:
    return re.sub(r"[ -]", "_", str(key).strip().lower())


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
