"""Finds the parameters that a runbook's program would read as code, although no shell runs here."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PurePath

from agent_core.features.runbooks.command_checks import PLACEHOLDER

_PLAIN_WORD = re.compile(r"[\w.,:/@%+=-]+")
_REMOTE_SHELLS = ("ssh", "autossh")  # they join their arguments into a line for a shell
_STARTS_NO_PROGRAM = ("journalctl", "systemctl", "service", "grep", "tail", "cat", "pgrep")
_CODE_OPTIONS = {  # by program: the option whose value is code
    r"python[\d.]*": r"-[A-Za-z]*c",
    r"perl|ruby": r"-[A-Za-z]*[eE]",
    r"node(js)?": r"-e|-p|--eval|--print",
    r"php[\d.]*": r"-r",
    r"su|runuser|flock": r"-c|--command",
    r"pwsh|powershell": r"(?i:-c|-command)",
}


def would_be_code(command: Sequence[str], name: str, value: str) -> bool:
    """Return whether a parameter's value could be more than one plain word in a script."""
    if PurePath(command[0]).name in _STARTS_NO_PROGRAM:
        return False
    for index, word in enumerate(command):
        program, rest = PurePath(word).name, command[index + 1 :]
        if program == "psql" and value.lstrip().startswith("\\") and f"{{{name}}}" in rest:
            return True  # one of psql's own commands, which can start a shell
        used = any(name in PLACEHOLDER.findall(script) for script in _scripts(program, rest))
        if used and not _PLAIN_WORD.fullmatch(value):
            return True
    return False


def _scripts(program: str, arguments: Sequence[str]) -> Sequence[str]:
    if program in _REMOTE_SHELLS:
        return arguments
    option = next((option for name, option in _CODE_OPTIONS.items() if re.fullmatch(name, program)), None)
    pairs = itertools.pairwise(arguments)
    return [script for flag, script in pairs if option and re.fullmatch(option, flag)]
