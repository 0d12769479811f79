"""Where settings come from, and which source wins."""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from bot.settings.files import read_dotenv, read_yaml
from bot.settings.values import QUOTES, REFERENCE, Value

SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")


class Sources:
    """The environment, then .env in the current folder, then .env in the data folder, then config.yaml."""

    def __init__(self, environ: Mapping[str, str], cwd: Path) -> None:
        self.files: list[Path] = []
        self.warnings: list[str] = []
        self.asked: set[str] = set()
        self._written: list[Value] = []  # every variable, overridden ones too
        self._winners: dict[str, Value] = {}
        self._texts: dict[str, str] = {}

        self._add({name.upper(): text for name, text in environ.items()} | dict(environ), "the environment")
        self._add_dotenv(cwd / ".env")
        self.home = self._find_home(cwd)
        saved = self.home / ".env"
        self.overrides = {name: value for name, value in self._winners.items() if value.origin != str(saved)}
        self._add_dotenv(saved)
        self.config = self._find_config(cwd)

    def variable(self, name: str) -> Value:
        self.asked.add(name)
        return self._winners.get(name, Value(name, "the environment"))

    def warn(self, value: Value, problem: str) -> None:
        self.warnings.append(f"{value} {problem}.")

    def warn_of_other_keys(self, section: Value, known: Collection[str]) -> None:
        if others := [_with_guess(key, known) for key in section.section() if key not in known]:
            self.warn(section, f"has keys that this version does not use: {', '.join(others)}")

    def warn_of_other_variables(self) -> None:
        for name, value in self._winners.items():
            if name not in self.asked and (name.startswith("CHITAL_") or _guess(name, self.asked)):
                shown = _with_guess(name, self.asked)
                self.warnings.append(f"{value.origin} sets {shown}, which this version does not use.")

    def secrets(self) -> set[str]:
        """Whatever looks like one, in use or not."""
        found = set()
        pairs = [(value.name, value.written) for value in self._written]
        for name, text in [*pairs, *_leaves("", self.config.written)]:
            if reference := REFERENCE.fullmatch(text):
                text = self._texts.get(reference[1].upper(), "")
            if SECRET_NAME.search(name):
                found.add(text.strip().strip(QUOTES).strip().removeprefix("Bearer "))
            for password in URL_PASSWORD.findall(text):
                found |= {password, unquote(password)}
        return found - {""}

    def _add(self, variables: Mapping[str, str], origin: str) -> None:
        for name, text in variables.items():
            if value := Value(name, origin, text, self._texts):
                self._written.append(value)
                self._winners.setdefault(name, value)
                self._texts.setdefault(name, text)

    def _add_dotenv(self, file: Path) -> None:
        if os.path.isfile(file) and file not in self.files:  # noqa: PTH113 (Path.is_file can raise)
            self.files.append(file)
            self._add(read_dotenv(file, self._texts), str(file))

    def _find_home(self, cwd: Path) -> Path:
        if not (value := self.variable("CHITAL_HOME")):
            return platformdirs.user_data_path("chital").absolute()
        home = value.path(cwd, self._texts)
        if os.path.isfile(home):  # noqa: PTH113
            raise value.error("is a file. Name a folder")
        return home

    def _find_config(self, cwd: Path) -> Value:
        named = self.variable("CHITAL_CONFIG")
        places = [named.path(cwd, self._texts)] if named else [cwd / "config.yaml", self.home / "config.yaml"]
        for file in places:
            if os.path.isfile(file):  # noqa: PTH113
                self.files.append(file)
                return Value("", str(file), read_yaml(file), self._texts)
        if named:
            raise named.error("names no file that can be read. Correct the path, or unset it")
        return Value("", "config.yaml")


def _guess(name: str, known: Collection[str]) -> list[str]:
    return difflib.get_close_matches(name, known, n=1, cutoff=0.85)


def _with_guess(name: str, known: Collection[str]) -> str:
    if not re.fullmatch(r"[A-Za-z_]{1,40}", name):  # perhaps a secret that lost its colon
        return "(one that is not a name)"
    return f"{name} (did you mean {guess[0]}?)" if (guess := _guess(name, known)) else name


def _leaves(name: str, node: object) -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for key, item in node.items():
            yield from _leaves(str(key), item)
    elif isinstance(node, list):
        for item in node:
            yield from _leaves(name, item)
    elif isinstance(node, str):
        yield name, node
