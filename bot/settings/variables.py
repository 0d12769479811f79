"""Looks up a variable in the environment, in .env files and in mounted secret files."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from agent_core.settings.values import SettingsError, Value
from bot.settings.files import read_text

SECRETS_DIR = "CHITAL_SECRETS_DIR"
# These have no _FILE form: CHITAL_CONFIG_FILE would not mean a file that holds a path.
_PATH_VARIABLES = ("CHITAL_HOME", "CHITAL_CONFIG", SECRETS_DIR)


class Variables(Mapping[str, str]):
    """All the variables. As a mapping, it gives the value of each `$NAME`.

    NAME_FILE is opened only when NAME is wanted, since other software has variables such as SSL_CERT_FILE.
    """

    def __init__(self, cwd: Path, files: list[Path]) -> None:
        self._cwd, self._files = cwd, files
        self._ranks: dict[str, int] = {}  # by origin; the lowest wins
        self.written: list[Value] = []  # overridden ones too
        self.winners: dict[str, Value] = {}
        self.mounted: dict[str, Value] = {}  # those that have been read from files
        self.referred: set[str] = set()

    def add(self, texts: Mapping[str, str], origin: str) -> None:
        """Add the variables of one source, which ranks below all that were added before."""
        self._ranks.setdefault(origin, len(self._ranks))
        for name, text in texts.items():
            if value := Value(name, origin, text, self):
                self.written.append(value)
                self.winners.setdefault(name, value)

    def find(self, name: str) -> Value:
        """Return the variable from the highest source that sets it, or an empty value."""
        if name not in self.mounted and name not in _PATH_VARIABLES and (file := self._file(name)):
            self._files.append(file)
            self.mounted[name] = Value(name, str(file), _content(file, name), self, literal=True)
        return self.mounted.get(name) or self.winners.get(name) or Value(name, "the environment")

    def __getitem__(self, name: str) -> str:
        self.referred.add(name)
        if not (value := self.find(name)):
            raise KeyError(name)
        return str(value.written)

    def __iter__(self) -> Iterator[str]:
        return iter(self.winners)

    def __len__(self) -> int:
        return len(self.winners)

    def _file(self, name: str) -> Path | None:
        """Return the file that holds the variable, unless a higher source sets the variable itself."""
        plain, pointer, folder = map(self.winners.get, (name, f"{name}_FILE", SECRETS_DIR))
        if plain and pointer and plain.origin == pointer.origin:
            raise pointer.error(f"is set beside {name}. Remove one of the two")
        for value in sorted(filter(None, (plain, pointer, folder)), key=lambda v: self._ranks[v.origin]):
            if value is plain:
                break
            path = self._path(value)
            if value is pointer:
                if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
                    raise value.error(
                        "names no file that can be read. Check the path, and that it is mounted"
                    )
                return path
            if found := self._in_folder(value, path, name):
                return found
        return None

    def _path(self, value: Value) -> Path:
        """Resolve a path without reading any mounted file, so that no file can refer to itself."""
        texts = {name: str(other.written) for name, other in self.winners.items()}
        return replace(value, variables=texts).path(self._cwd, texts)

    def _in_folder(self, setting: Value, folder: Path, name: str) -> Path | None:
        try:
            found = [file for file in folder.iterdir() if re.sub(r"[-.]", "_", file.name).upper() == name]
        except OSError:
            raise setting.error("names no folder that can be read. Check that it is mounted") from None
        if folder not in self._files:
            self._files.append(folder)
        if len(found) > 1 or not all(map(os.path.isfile, found)):
            raise setting.error(f"must hold one regular file for {name}. Remove whatever else has that name")
        return found[0].resolve() if found else None


def _content(file: Path, name: str) -> str:
    if not (text := read_text(file).strip()):  # as before Vault's agent has written it
        raise SettingsError(f"{file} is empty. Put the value of {name} in it.")
    return text
