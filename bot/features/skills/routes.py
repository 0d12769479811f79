"""What the agent has to work with: models, kinds of sub-agent, commands and skills."""

import asyncio
from typing import IO

from agent_core.features.skills import sources
from agent_core.features.skills.front_matter import SkillError
from agent_core.features.skills.installer import Shelf, Staged
from agent_core.features.skills.library import Library, Skill
from agent_core.llm.model_facts import with_facts
from bot.common.api_errors import Refusal
from bot.inbound.commands import TABLE, menu
from bot.threads import shapes
from bot.threads.service import Caller, Desk


async def models(desk: Desk) -> shapes.Models:
    found: list[shapes.Model] = [
        {
            "name": model.name,
            "model": model.model,
            "display_name": model.display_name or model.name,
            "default": number == 0,
            "context_window": model.context_window,
            "supports_vision": model.supports_vision,
        }
        for number, model in enumerate(await with_facts(desk.settings.models))
    ]
    return {"models": found, "token_usage": {"enabled": True}}


async def agents(desk: Desk) -> shapes.Agents:
    kinds = desk.settings.work.kinds.items()
    return {"agents": [{"name": name, "description": k.description, "model": k.model} for name, k in kinds]}


async def commands(desk: Desk, caller: Caller) -> shapes.Commands:
    allowed = (command for command in menu(desk.say) if caller.role >= TABLE[command.name].role)
    return {
        "commands": [
            {"name": c.name, "argument": c.argument, "description": dict(c.descriptions)} for c in allowed
        ]
    }


async def skills(desk: Desk, *, enabled_only: bool = False) -> shapes.Skills:
    found = desk.overview.skills.current().skills.values()
    return {"skills": [_view(skill) for skill in found if not (enabled_only and skill.disabled)]}


async def skill(desk: Desk, name: str) -> shapes.Skill:
    return _view(_find(desk.overview.skills, name))


async def switch_skill(desk: Desk, caller: Caller, name: str, *, enabled: bool) -> shapes.Skill:
    found = _find(desk.overview.skills, name)
    await desk.db.run(desk.note_change, caller, "enable skill" if enabled else "disable skill", found.name)
    Shelf(desk.home).switch(found.name, on=enabled)
    return {**_view(found), "enabled": enabled}


async def install_skill(
    desk: Desk, caller: Caller, archive: IO[bytes], filename: str, *, replace: bool = False
) -> shapes.Installed:
    shelf = Shelf(desk.home)

    def stage() -> Staged:
        with sources.from_archive(archive, filename) as source:
            return shelf.stage(source)

    try:
        staged = await asyncio.to_thread(stage)
        name = staged.header.name
        try:
            if staged.replaces and not replace:
                raise Refusal("conflict", f"There is a skill {name} already. Set `replace` to replace it.")
            await desk.db.run(desk.note_change, caller, "install skill", name)
            await asyncio.to_thread(shelf.install, staged.ticket)
        finally:
            shelf.discard(staged.ticket)
    except SkillError as error:
        raise Refusal("invalid", f"The skill cannot be installed. {error}") from None
    return {"success": True, "skill_name": name, "message": f"Installed {name}."}


async def remove_skill(desk: Desk, caller: Caller, name: str) -> shapes.Done:
    found = _find(desk.overview.skills, name)
    if found.built_in:
        raise Refusal("conflict", f"{found.name} is built in. Disable it instead.")
    await desk.db.run(desk.note_change, caller, "remove skill", found.name)
    await asyncio.to_thread(Shelf(desk.home).remove, found.name)
    return {"success": True, "message": f"Removed {found.name}."}


def _find(library: Library, name: str) -> Skill:
    if found := library.current().find(name):
        return found
    raise Refusal("not_found", "There is no skill of that name. List the skills.")


def _view(skill: Skill) -> shapes.Skill:
    return {
        "name": skill.name,
        "description": skill.description,
        "license": skill.license or None,
        "category": "public" if skill.built_in else "custom",
        "enabled": not skill.disabled,
        "lacks": skill.lacks,
    }
