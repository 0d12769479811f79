"""Finds the skills that DeerFlow's users wrote, and the skills that it has disabled."""

import os
from pathlib import Path

from agent_core.features.skills.settings import ExternalSkills
from agent_core.settings.values import Value
from bot.compat.deerflow_settings.sections import is_off
from bot.settings.files import read_json
from bot.settings.sources import Sources


def find(sources: Sources, extensions: Value) -> ExternalSkills:
    named, state = map(sources.variable, ("DEER_FLOW_SKILLS_PATH", "DEER_FLOW_HOME"))
    if not (sources.deerflow or named):
        return ExternalSkills(off=_switched_off(extensions["skills"]))
    section = sources.config["skills"]
    sources.warn_of_other_keys(section, ["path", "container_path"])
    if section["container_path"].text().rstrip("/") not in ("", "/mnt/skills"):
        sources.warn(section["container_path"], "is not followed. Skills are in /mnt/skills")
    named = section["path"] or named
    top = named.path(sources.root, sources.variables) if named else sources.root / "skills"
    if named and not os.path.isdir(top):  # noqa: PTH112 (Path.is_dir can raise)
        sources.warn(named, "names no folder, so no skill is taken from it. Correct the path")
    if os.path.isdir(top / "public"):  # noqa: PTH112
        sources.unused.append("skills/public (add any with `chital skills install`)")
    folders, off = [top / "custom"], _switched_off(extensions["skills"])
    for own in _sole_users(sources, state):
        folders.append(own / "custom")
        if os.path.isfile(states := own / "_skill_states.json"):  # noqa: PTH113
            off |= _switched_off(Value("", str(states), read_json(states)))
    return ExternalSkills(tuple(filter(os.path.isdir, folders)), off)


def _sole_users(sources: Sources, state: Value) -> list[Path]:
    """Return users' own skill folders, unless there are several users: here everybody can read a skill."""
    usual = [sources.root / ".deer-flow", sources.root / "backend/.deer-flow"]
    homes = [state.path(sources.root, sources.variables)] if state else usual
    users = sorted(user for home in homes for user in home.glob("users/*/"))
    people = {user.name for user in users} - {"default"}  # which is whoever did not sign in
    taken = [user / "skills" for user in users if len(people) < 2 or user.name == "default"]
    for folder in (user / "skills" for user in users):
        if folder not in taken and any(folder.glob("custom/*/")):
            sources.warnings.append(
                f"The skills in {folder.parents[1]} belong to single users, and are not taken. "
                "To share one with everybody, run `chital skills install` on its folder."
            )
    return taken


def _switched_off(section: Value) -> frozenset[str]:
    return frozenset(n for n, state in section.section().items() if is_off(state) or state.written is False)
