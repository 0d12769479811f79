"""One setting as the operator wrote it, and the ways to read it as text, a number, a path or a URL.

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

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
QUOTES = "\"'“”‘’"
MAX_NUMBER = 10**9
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class SettingsError(Exception):
    """A setting is wrong. The text is one line that names the setting, its source and the remedy."""


@dataclass(frozen=True)
class Value:
    """A setting or a section of settings, with its name and the file or source that it came from."""

    name: str
    origin: str
    written: Any = field(default=None, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # what $NAME may refer to
    literal: bool = False  # it is never a $NAME

    def __str__(self) -> str:
        return f"{self.name} in {self.origin}" if self.name else self.origin

    def __bool__(self) -> bool:
        """Return whether the value is set. An empty one is not."""
        return bool(self.written.strip()) if isinstance(self.written, str) else self.written is not None

    def error(self, problem: str) -> SettingsError:
        """Make the error for this setting. `problem` continues the sentence that begins with its name."""
        return SettingsError(f"{self} {problem}.")

    @property
    def raw(self) -> Any:
        """The value, with `$NAME` resolved. This happens late, so a disabled section may use unset names."""
        text = self.written if isinstance(self.written, str) and not self.literal else ""
        if reference := REFERENCE.fullmatch(text.strip()):
            name = reference[1]
            if value := self.variables.get(name.upper()):
                return value
            shown = name if name.isupper() else "a variable"
            raise self.error(f"refers to {shown}, which is not set. Set it in the environment or in .env")
        return self.written

    def section(self) -> dict[str, Self]:
        """Return the values in this section, with their keys in lower case and with underscores."""
        if self and not isinstance(self.written, dict):
            raise self.error("must be a section. Write indented `key: value` lines")
        keys = {normal_key(key): value for key, value in (self.written if self else {}).items()}
        return {key: self._child(f".{key}", value) for key, value in keys.items()}

    def named(self) -> dict[str, Self]:
        """Return the values in this section, with their keys as they were written."""
        pairs = self.written.items() if self.section() else ()
        return {str(key).strip(): self._child(f".{normal_key(key)}", item) for key, item in pairs}

    def __getitem__(self, key: str) -> Self:
        return self.section().get(key, self._child(f".{key}", None))

    def refuse_other_keys(self, known: Collection[str]) -> None:
        if any(key not in known for key in self.section()):
            raise self.error(f"has a key that is not one of: {', '.join(known)}. Check the spelling")

    def entries(self) -> list[Self]:
        """Return the items of this list. A single value counts as a list of one."""
        if isinstance(self.written, list):
            return [self._child(f"[{index}]", item) for index, item in enumerate(self.written)]
        return [self] if self else []

    def _child(self, step: str, written: object) -> Self:
        if isinstance(written, type(self)):  # it was moved here from DeerFlow's key, and keeps that name
            return written
        return replace(self, name=(self.name + step).lstrip("."), written=written)

    def tree(self) -> Any:
        """Return the value as plain data, with its keys as written and every `$NAME` resolved."""
        if isinstance(self.written, dict):
            return {key: self._child("", item).tree() for key, item in self.written.items()}
        return [entry.tree() for entry in self.entries()] if isinstance(self.written, list) else self.raw

    def parse(self, kind: type[T], expected: str) -> T:
        """Validate the value as `kind`. `expected` describes that type in the error."""
        try:
            return TypeAdapter(kind).validate_python(self.tree())
        except ValidationError:
            raise self.error(f"must be {expected}") from None

    def prose(self) -> str:
        """Return text that may hold quotes and line breaks."""
        if self and type(self.raw) not in (str, int):
            raise self.error("must be text. Put it in quotes")
        return str(self.raw).strip() if self else ""

    def text(self) -> str:
        """Return one line of text, without the quotes around it."""
        text = self.prose().strip(QUOTES).strip()  # `docker run --env-file` keeps the quotes
        if not text.isprintable():
            raise self.error("holds a line break or an invisible character. Type it again")
        return text

    def keyword(self) -> str:
        """Return the text in lower case, with full-width letters made plain."""
        return unicodedata.normalize("NFKC", self.text()).lower()

    def credential(self) -> str:
        if not re.fullmatch(r"[!-~]*", text := self.text()):
            raise self.error("holds a space or a character that no key has. Copy it again")
        return text

    def integer(self) -> int:
        """Return the whole number. Anything else gives -1, which every minimum rejects."""
        text = (str(self.written) if type(self.written) is float else self.text()).removesuffix(".0")
        return int(text) if re.fullmatch(r"\d{1,10}", text) and int(text) <= MAX_NUMBER else -1

    def number(self, default: int, minimum: int = 1) -> int:
        """Return the whole number, or `default` if the value is not set."""
        if self and self.integer() < minimum:
            raise self.error(whole_number_problem(default, minimum))
        return self.integer() if self else default

    def choice(self, choices: Collection[str], default: str = "") -> str:
        if (text := self.keyword() or default) not in choices:
            raise self.error(f"must be one of: {', '.join(choices)}")
        return text

    def switch(self, *, default: bool = False) -> bool:
        if isinstance(self.written, bool):
            return self.written
        return self.choice((*_YES, *_NO), "on" if default else "off") in _YES

    def phrases(self) -> list[str]:
        """Split a list or a line at its commas only, so that an item may hold spaces."""
        return [item.strip() for entry in self.entries() for item in entry.text().split(",")]

    def words(self) -> list[str]:
        """Split a list or a line at commas, semicolons and spaces."""
        text = unicodedata.normalize("NFKC", ",".join(entry.text() for entry in self.entries()))
        return re.findall(rf"[^\s,;、\[\]{QUOTES}]+", ":".join(part.strip() for part in text.split(":")))

    def path(self, cwd: Path, variables: Mapping[str, str]) -> Path:
        try:
            return (cwd / Path(Template(self.text()).substitute(variables)).expanduser()).resolve()
        except (KeyError, ValueError, RuntimeError, OSError):
            raise self.error("has a $ or a ~ that stands for nothing. Write the full path") from None

    def url(self, *suffixes: str) -> str:
        """Return a checked HTTP URL, without a final slash and without any of the `suffixes`."""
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
        for suffix in suffixes:
            path = path.removesuffix(suffix)
        return parts._replace(path=path).geturl()


def whole_number_problem(example: int, minimum: int, maximum: int = MAX_NUMBER) -> str:
    return f"must be a whole number from {minimum} to {maximum}, such as {example}"


def normal_key(key: object) -> str:
    """Return a key in lower case, with underscores for its spaces and dashes."""
    return re.sub(r"[ -]", "_", str(key).strip().lower())


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
