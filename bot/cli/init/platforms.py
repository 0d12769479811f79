"""Asks for the chat platforms' credentials, and checks them."""

import functools
import pkgutil
from collections.abc import Mapping

from bot import doctor
from bot.app.features import all_commands
from bot.cli.init.questions import ask, ask_hidden, confirm, print_finding
from bot.common.texts import Texts
from bot.inbound import commands
from bot.settings import Settings, SettingsError, adapters
from bot.settings.platforms import read_option
from bot.settings.sources import SECRET_NAME
from channels.platforms import PLATFORMS


async def ask_for_channels(settings: Settings) -> dict[str, str]:
    """Let the operator set up any number of platforms, and return the variables to save."""
    usable = [name for name, platform in PLATFORMS.items() if platform.adapter]
    names = {str(number): name for number, name in enumerate(usable, 1)}
    typed: dict[str, dict[str, str]] = {name: {} for name in usable}
    accepted: dict[str, dict[str, str]] = {}
    default = "0"
    while True:
        print("\nConnect a chat platform? The terminal works without one.\n\n  0  Finish")
        for number, name in names.items():
            note = " (set up)" if name in accepted or name in settings.channels else ""
            print(f"  {number}  {adapters.title(name)}{note}")
        print()
        choice = ask("Platform", lambda answer: answer.choice(["0", *names, *usable], ""), default)
        if choice == "0":
            break
        name, default = names.get(choice, choice), "0"
        present = {**settings.channel_extras[name], **settings.channels.get(name, {})}
        try:
            if not typed[name]:
                _introduce(name)
            if answers := _ask_for_options(name, present | typed[name]):
                typed[name] = answers
                if await _try_channel(settings, name, present | answers):
                    accepted[name] = answers
                else:
                    print("Correct what is wrong, or choose 0. Enter keeps an answer.")
                    default = choice
        except SettingsError as error:
            print_finding(doctor.Finding("FAIL", str(error)))
    return {f"{name}_{key}".upper(): text for name in accepted for key, text in accepted[name].items()}


def manifest(name: str) -> str:
    """Return the app manifest to paste into the platform's console."""
    with adapters.loading(name):
        text: str = pkgutil.resolve_name(PLATFORMS[name].manifest)(
            commands.menu(all_commands().values(), Texts("en"))
        )
    return text


def _introduce(name: str) -> None:
    if PLATFORMS[name].manifest:
        print(f"\n{manifest(name)}")
    print(f"\n{PLATFORMS[name].guide}")


def _ask_for_options(name: str, present: Mapping[str, str]) -> dict[str, str]:
    """Ask for a platform's settings. The result is empty if a required one is skipped."""
    platform, answers = PLATFORMS[name], {}
    for key, hint in (dict.fromkeys(platform.required, "") | dict(platform.questions)).items():
        question = f"{adapters.title(name)} {key.replace('_', ' ')}"
        kept, parse = present.get(key, ""), functools.partial(read_option, key)
        if SECRET_NAME.search(key):
            answer = ask_hidden(f"{question} (hidden; {'Enter keeps it' if kept else 'Enter skips'})") or kept
        else:
            answer = ask(f"{question} ({hint})" if hint else question, parse, kept, optional=True)
        if answer:
            answers[key] = answer
        elif key in platform.required:
            return {}
    return answers


async def _try_channel(settings: Settings, name: str, options: Mapping[str, str]) -> bool:
    """Check a platform's settings, and return whether they should be saved."""
    if await doctor.would_evict(settings, name, options):
        print(f"{adapters.title(name)} allows a bot one connection, so a check cuts off any copy that runs.")
        if not confirm("Check it now?"):
            return True
    print(f"Checking {adapters.title(name)}...")
    check = doctor.check_channel(settings, name, options, evict=True)
    findings = await doctor.run_check(check, doctor.CHANNEL_TIMEOUT_SECONDS)
    for finding in findings:
        print_finding(
            finding, *(text for key, text in options.items() if SECRET_NAME.search(key)), *settings.secrets
        )
    return all(finding.mark != "FAIL" for finding in findings)
