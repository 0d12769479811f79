"""The section `runbooks`. These commands run on production, so no slip in it is passed over."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import yaml

from agent_core.common import redaction
from agent_core.common.roles import Role
from agent_core.features.runbooks.settings import PLACEHOLDER, Parameter, Runbook
from bot.settings.files import read_text
from bot.settings.policy import read_approvals, read_role, refuse_other_keys
from bot.settings.sources import URL_PASSWORD, Sources
from bot.settings.values import REFERENCE, Value

KEYS = ("runbooks",)  # of config.yaml

MOST_RUNBOOKS = 200
LONGEST_SECONDS = 3_600

_FIELDS = ("description", "command", "parameters", "role", "approvals", "read_only", "env", "timeout")
_TRUTH = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_NAME = re.compile(r"\w[\w-]{0,63}")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SHELL = re.compile(r"(.*/)?(ba|da|z|k|a|fi|c|tc)?sh")
_SECRET_NAME = re.compile(r"(key|token|secret|pass(word|wd|phrase)?|pwd|auth(orization)?|cookie)$", re.I)
_PASSWORD_FIELD = re.compile(r"password=('[^']+'|[^\s&;]+)", re.IGNORECASE)
_HARMLESS = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "KUBECONFIG")


class _AsWritten(yaml.SafeLoader):
    """Leaves `on`, `no`, 010 and 1.10 as they were typed."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        if isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null"):
            return node.value
        return super().construct_object(node, deep)


def read(sources: Sources) -> dict[str, Runbook]:
    if not sources.config["runbooks"].section():
        return {}
    file = Path(sources.config.origin)
    written = _AsWritten(read_text(file).replace("\N{NO-BREAK SPACE}", " ")).get_single_data()
    section = replace(sources.config, written=written)["runbooks"]
    if len(entries := section.named()) > MOST_RUNBOOKS:
        raise section.error(f"has over {MOST_RUNBOOKS} runbooks. Merge some, with a parameter")
    if not all(map(_NAME.fullmatch, entries)):
        raise section.error("has a name that /run cannot take. Use up to 64 letters, digits, - and _")
    books = (
        _runbook(sources, name.lower(), entry, file.absolute().parent) for name, entry in entries.items()
    )
    return {book.name: book for book in books}


def _runbook(sources: Sources, name: str, entry: Value, folder: Path) -> Runbook:
    refuse_other_keys(entry, _FIELDS)
    read_only = _TRUTH[entry["read_only"].choice(_TRUTH, "false")]
    least = Role.viewer if read_only else Role.member
    approvals = read_approvals(entry["approvals"])
    if read_only and approvals:
        sources.warn(entry["approvals"], "is not used, as a read-only runbook needs no approval")
    if (timeout := entry["timeout"].number(Runbook.timeout)) > LONGEST_SECONDS:
        raise entry["timeout"].error(f"may be {LONGEST_SECONDS} seconds at most")
    parameters = tuple(_parameter(key, value) for key, value in entry["parameters"].named().items())
    variables = _variables(entry["env"])
    env = {key: str(value.raw) for key, value in variables.items()}
    return Runbook(
        name,
        _command(sources, entry, folder),
        " ".join(entry["description"].prose().split()),
        parameters,
        role=max(read_role(entry["role"], least.name), least),
        approvals=Runbook.approvals if approvals is None else approvals,
        read_only=read_only,
        timeout=timeout,
        folder=folder,
        env=env,
        secrets=frozenset(text for key, value in variables.items() for text in _secrets(sources, key, value)),
        private=frozenset(
            text for key, text in env.items() if text != variables[key].written and key not in _HARMLESS
        ),
    )


def _command(sources: Sources, entry: Value, folder: Path) -> tuple[str, ...]:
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
    if any(name in sources.variables.winners for name in named):
        sources.warn(command, "has a $NAME, which is passed as it is written. Name variables under env")
    return tuple(words)


def _argument(word: Value) -> str:
    text = _written(word)
    if REFERENCE.fullmatch(text.strip()) or URL_PASSWORD.search(text):
        raise word.error(
            "is a $NAME or holds a password, and arguments show on cards and in ps. "
            "Name the variable under env, for the program to read"
        )
    return text


def _written(value: Value) -> str:
    if not isinstance(value.written, str):
        raise value.error('must be text. Put it in quotes, as in "{service}"')
    if re.search(r"[\0\ud800-\udfff]", value.written):
        raise value.error("holds a character that no program can be given. Remove it")
    return value.written


def _scripts(words: list[str]) -> list[str]:
    """The arguments that a shell would read as code."""
    after_shell = itertools.dropwhile(lambda word: not _SHELL.fullmatch(word), words)
    after_flag = itertools.dropwhile(lambda word: not re.fullmatch(r"-[a-z]*c[a-z]*", word), after_shell)
    return [word for word in after_flag if not word.startswith("-") and word != "pipefail"][:1]


def _parameter(name: str, entry: Value) -> Parameter:
    if not _IDENTIFIER.fullmatch(name):
        raise entry.error("needs a name of letters, digits and _")
    refuse_other_keys(entry, ("choices", "pattern"))
    choices, pattern = tuple(map(_written, entry["choices"].entries())), entry["pattern"]
    if bool(choices) == bool(pattern):
        raise entry.error('needs one check: either choices: [api, web] or pattern: "[a-z-]+"')
    if not all(choice.isprintable() for choice in choices):
        raise entry["choices"].error("holds a line break or an invisible character. Type it again")
    if choices:
        return Parameter(name, choices)
    import regex  # only some settings need it

    try:
        regex.compile(_written(pattern), regex.ASCII)
    except (regex.error, ValueError, RecursionError):
        raise pattern.error("is not a regular expression. Mend it, and put it in single quotes") from None
    return Parameter(name, pattern=pattern.written)


def _variables(env: Value) -> dict[str, Value]:
    """A list of the bot's own variables, or a section of names and values."""
    if isinstance(env.written, dict):
        found = env.named()
    else:
        found = {name: replace(env, written=f"${name}") for name in env.words()}
    if not all(map(_IDENTIFIER.fullmatch, found)):
        raise env.error("must be a list of variables' names, or NAME: value lines")
    for value in found.values():
        _written(value)
    return found


def _secrets(sources: Sources, name: str, value: Value) -> set[str]:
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
