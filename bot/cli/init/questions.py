"""Asks questions and reports findings on a terminal."""

import getpass
import signal
from collections.abc import Callable

from agent_core.common.redaction import SecretRedactor
from agent_core.settings.values import SettingsError, Value
from bot import doctor


def print_finding(finding: doctor.Finding, *secrets: str) -> None:
    opening = {"ok": "", "warn": "Note: ", "FAIL": "That did not work: "}[finding.mark]
    print(opening + finding.safe_text(SecretRedactor(secrets)))


def ask(question: str, parse: Callable[[Value], str], default: str, *, optional: bool = False) -> str:
    """Repeat a question until `parse` accepts the answer. Enter chooses the default."""
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while True:
        if answer := _read(input, prompt).strip() or default:
            try:
                return parse(Value("", "That", answer))
            except SettingsError as error:
                print(error)
        elif optional:
            return ""


def ask_hidden(question: str) -> str:
    """Ask for a credential without showing what is typed."""
    while True:
        try:
            return Value("", "That", _read(getpass.getpass, f"{question}: ")).credential()
        except SettingsError as error:
            print(error)


def confirm(question: str) -> bool:
    """Ask a yes-or-no question. Enter means no."""
    return (
        ask(f"{question} (yes or no)", lambda answer: answer.choice(("yes", "y", "no", "n"), ""), "no")[0]
        == "y"
    )


def _read(reader: Callable[[str], str], prompt: str) -> str:
    # The event loop's own handler would not act on Ctrl-C until the line was finished.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return reader(prompt)
    finally:
        signal.signal(signal.SIGINT, handler)
