"""Checks a runbook's command and variables when the settings are loaded, and finds the secrets in them."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from agent_core.common import redaction
from agent_core.settings import SettingsSources, Value
from agent_core.settings.values import REFERENCE, URL_PASSWORD

# Any other brace stands for itself, so PromQL, JSON and a shell's ${NAME} need no escaping.
PLACEHOLDER = re.compile(r"(?<![\\$])\{([A-Za-z_]\w*)\}", re.ASCII)
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SHELL = re.compile(r"(.*/)?(ba|da|z|k|a|fi|c|tc)?sh")
_SECRET_NAME = re.compile(r"(key|token|secret|pass(word|wd|phrase)?|pwd|auth(orization)?|cookie)$", re.I)
_PASSWORD_FIELD = re.compile(r"password=('[^']+'|[^\s&;]+)", re.IGNORECASE)


def read_command(sources: SettingsSources, entry: Value, folder: Path) -> tuple[str, ...]:
    """Read a runbook's command. A placeholder may not choose the program, or be part of a shell script."""
    command = entry["command"]
    words = [_argument(word) for word in command.entries()] if isinstance(command.written, list) else []
    if not (words and words[0]) or (" " in words[0] and not os.path.exists(folder / words[0])):  # noqa: PTH110
        raise command.error('must be a list of arguments, never a shell line: [systemctl, restart, "{unit}"]')
    if PLACEHOLDER.search(words[0]):
        raise command.error("has a placeholder in its program's name. Write a runbook for each program")
    if any(map(PLACEHOLDER.search, scripts := _scripts(words))):
        raise command.error("""has a placeholder in a shell script. Write [sh, -c, 'echo "$1"', sh, "{x}"]""")
    used, declared = {key for word in words for key in PLACEHOLDER.findall(word)}, entry["parameters"].named()
    if missing := min(used - declared.keys(), default=""):
        raise command.error(
            f"has {{{missing}}}, which is not under parameters. Add it, or write \\{{{missing}}} for the text"
        )
    if unused := min(declared.keys() - used, default=""):
        raise declared[unused].error(f'is not used. Put "{{{unused}}}" in the command, or remove it')
    named = (name for word in words if word not in scripts for name in REFERENCE.findall(word))
    if set(named) & set(command.variables):
        sources.warn(command, "has a $NAME, which is passed as it is written. Name variables under env")
    return tuple(words)


def _argument(word: Value) -> str:
    text = read_exact_text(word)
    if REFERENCE.fullmatch(text.strip()) or URL_PASSWORD.search(text):
        raise word.error(
            "is a $NAME or holds a password, and arguments show on cards and in ps. "
            "Name the variable under env, for the program to read"
        )
    return text


def read_exact_text(value: Value) -> str:
    """Return the text exactly as it was written, without resolving `$NAME`."""
    if not isinstance(value.written, str):
        raise value.error('must be text. Put it in quotes, as in "{service}"')
    if re.search(r"[\0\ud800-\udfff]", value.written):
        raise value.error("holds a character that no program can be given. Remove it")
    return value.written


def _scripts(words: list[str]) -> list[str]:
    """Return the arguments that a shell would read as code."""
    after_shell = itertools.dropwhile(lambda word: not _SHELL.fullmatch(word), words)
    after_flag = itertools.dropwhile(lambda word: not re.fullmatch(r"-[a-z]*c[a-z]*", word), after_shell)
    return [word for word in after_flag if not word.startswith("-") and word != "pipefail"][:1]


def read_variables(env: Value) -> dict[str, Value]:
    """Read a list of the bot's own variables, or a section of names and values."""
    if isinstance(env.written, dict):
        found = env.named()
    else:
        found = {name: replace(env, written=f"${name}") for name in env.words()}
    if not all(map(IDENTIFIER.fullmatch, found)):
        raise env.error("must be a list of variables' names, or NAME: value lines")
    for value in found.values():
        read_exact_text(value)
    return found


def find_secrets(sources: SettingsSources, name: str, value: Value) -> set[str]:
    """Return the secrets in one of a runbook's variables."""
    text, reference = str(value.raw), REFERENCE.fullmatch(value.written.strip())
    passwords = [*URL_PASSWORD.findall(text), *(found.strip("'") for found in _PASSWORD_FIELD.findall(text))]
    found = {*passwords, *map(unquote, passwords)}
    if _SECRET_NAME.search(name) or (reference and _SECRET_NAME.search(reference[1])):
        found |= {text, text.removeprefix("Bearer ")}
    if any(len(secret) < redaction.MIN_SECRET_CHARS for secret in found):
        sources.warn(
            value, f"has a secret of under {redaction.MIN_SECRET_CHARS} characters, which is not redacted"
        )
    return found
