"""Copies another program's skills into the data folder, and follows their later changes.

Every sandbox, on any machine, can mount a copy there, and the copy is checked like any installed skill. A
state file records what was last imported, so that an admin's later removals, replacements and switches are
kept.
"""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent_core.common.data_folder import DataFolder
from agent_core.common.file_locks import try_lock
from agent_core.features.skills import sources
from agent_core.features.skills.front_matter import (
    SkillError,
    is_valid_name,
    normalize_name,
    read_front_matter,
)
from agent_core.features.skills.installer import SkillInstaller
from agent_core.features.skills.library import SkillLibrary, discover
from agent_core.features.skills.settings import ExternalSkills

log = logging.getLogger(__name__)


class _ImportState(BaseModel):
    copies: dict[str, str] = {}  # the digest of each original
    off: list[str] = []


def import_skills(home: DataFolder, external: ExternalSkills) -> None:
    """Import new and changed skills. One that fails is logged and skipped. The originals are only read."""
    file = home.root / "adopted-skills.json"
    if not (external.folders or external.off or file.exists()):
        return
    if (lock := try_lock(home.locks / "adoption")) is None:  # another process is doing the same
        return
    with lock:
        try:
            state = _ImportState.model_validate_json(file.read_bytes()) if file.exists() else _ImportState()
        except ValidationError:
            log.warning(
                "%s is damaged, so no skill is copied or updated. Delete it to have them all copied again, "
                "even those that were removed here.",
                file,
            )
            return
        off = {name for name in map(normalize_name, external.off) if is_valid_name(name)}
        # Without the other program's files, we cannot know which skills it has switched on.
        if external.folders or external.off:
            for name in off.symmetric_difference(state.off):
                SkillInstaller(home).switch(name, on=name not in off)
            state.off = sorted(off)
        for name, (inner, folder) in dict(_find_skills(external)).items():
            try:
                state.copies[name] = _copy(home, name, inner, folder, state.copies.get(name))
            except (SkillError, OSError) as error:
                log.warning("The skill in %s is not taken. %s", folder, error)
        temporary = file.with_suffix(".new")
        temporary.write_text(state.model_dump_json(), "utf-8")
        temporary.replace(file)


def _find_skills(external: ExternalSkills) -> Iterator[tuple[str, tuple[str, Path]]]:
    for top in external.folders:
        for inner, folder, file in discover(top, "", {}):
            try:
                if isinstance(file, SkillError):
                    raise file
                yield read_front_matter(folder / file, folder.name).name, (inner, folder)
            except SkillError as error:
                log.warning("The skill in %s is not taken. %s", folder, error)


def _copy(home: DataFolder, name: str, inner: str, folder: Path, last: str | None) -> str:
    """Install the skill if it has changed, and return its digest. `last` is the digest at the last import."""
    source, installer = sources.from_folder(folder), SkillInstaller(home)
    if (digest := _digest(source)) == last:
        return digest
    if (existing := SkillLibrary(home).current().find(name)) and not existing.built_in:
        if (present := _digest(sources.from_folder(existing.folder))) == digest:
            return digest
        if present != last:
            raise SkillError(
                f"{existing.folder} differs. Keep one, or run `chital skills install --replace`."
            )
    staged = installer.stage(source)
    try:
        installer.install(staged.ticket, inner=inner)  # its scripts may name their own path
    finally:
        installer.discard(staged.ticket)
    log.info("The skill %s was copied from %s", name, folder)
    return digest


def _digest(source: sources.SkillSource) -> str:
    digest, bytes_left = hashlib.sha256(), sources.MAX_SKILL_MB * 2**20
    for names in sorted(source.files, key=lambda names: ("/".join(names).lower(), names)):
        digest.update(b"\0" + "/".join(names).lower().encode() + b"\0")
        with source.files[names]() as file:
            while chunk := file.read(2**20):
                if (bytes_left := bytes_left - len(chunk)) < 0:
                    raise SkillError(sources.TOO_LARGE_MESSAGE)
                digest.update(chunk)
    return digest.hexdigest()
