"""The /skills command: lists and searches skills, and installs or discards a staged one."""

import math
import re

from agent_core.common.roles import Role
from agent_core.features.skills.front_matter import SkillError
from agent_core.features.skills.installer import SkillInstaller
from agent_core.features.skills.library import Skill, SkillLibrary, access_problem
from agent_core.features.skills.prompt import search
from agent_core.policy import freeze
from bot.common.commands import Invocation
from bot.common.texts import plain

PAGE_SIZE = 25
MAX_DESCRIPTION_CHARS = 120

_DECISION = re.compile(r"(install|discard)(?:\s+([0-9a-f]{32}))?", re.IGNORECASE)


def manage(call: Invocation) -> str:
    if decision := _DECISION.fullmatch(call.argument):
        return _install_or_discard(call, decision[1].lower(), decision[2])
    found = call.services.parts[SkillLibrary].current()
    is_admin = call.speaker.role >= Role.admin
    skills = [skill for skill in found.skills.values() if skill.usable or is_admin]
    if call.argument and not re.fullmatch(r"\d{1,6}", call.argument):
        lines = [_format_skill(call, skill) for skill in search(skills, call.argument)]
        return "\n".join([call.say("skill.heading"), "", *lines]) if lines else call.say("skill.no_match")
    lines = [call.say("skill.skipped", name=broken.name, reason=broken.reason) for broken in found.skipped]
    pages = max(math.ceil((len(skills) + len(lines)) / PAGE_SIZE), 1)
    page = min(max(int(call.argument or 1), 1), pages)
    items: list[str | Skill] = [*lines, *skills]  # problems come first, so that they are seen
    shown = items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    paragraphs = [
        call.say("skill.heading") if skills else call.say("skill.none"),
        "\n".join(item if isinstance(item, str) else _format_skill(call, item) for item in shown),
        call.say("skill.page", page=page, pages=pages) if pages > 1 else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _format_skill(call: Invocation, skill: Skill) -> str:
    remark = ""
    if skill.disabled:
        remark = call.say("skill.is_disabled")
    elif skill.lacks:
        remark = call.say("skill.lacks", tool=skill.lacks)
    elif call.speaker.role >= Role.admin and (problem := access_problem(call.services.home, skill)):
        remark = f"⚠️ {plain(problem)}"
    description = plain(skill.description, MAX_DESCRIPTION_CHARS)
    return f"- {plain(_command(skill.name))} – {description} {remark}".strip()


def _install_or_discard(call: Invocation, verb: str, ticket: str | None) -> str:
    if call.speaker.role < Role.admin:
        return call.refuse("skill.admins_only")
    if freeze.is_on(call.tx):
        return call.refuse("freeze.refused")
    if ticket is None:
        return call.say("skill.how")
    installer = SkillInstaller(call.services.home)
    try:
        if verb == "discard":
            installer.discard(ticket)
            return call.say("skill.discarded")
        name = installer.install(ticket)
    except SkillError as error:
        return call.say("skill.not_installed", reason=error)
    except OSError as error:
        return call.say("skill.not_installed", reason=f"{error.strerror}. Check the bot's skills folder.")
    call.audit("done" if name else "failed", f"install {name or ticket}")
    return (
        call.say("skill.installed", name=name, command=_command(name)) if name else call.say("skill.expired")
    )


def _command(name: str) -> str:
    """Return the skill's command with underscores, so that Telegram links all of it."""
    return f"/{name.replace('-', '_')}"
