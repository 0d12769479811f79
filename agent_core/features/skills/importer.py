"""Copies another program's skills into the data folder, and follows its later changes.

Every sandbox, on any machine, can show a copy there, and it gets the checks of any installed skill. A ledger
notes what was last seen, so that what an admin has since removed, replaced or switched here stays so.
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


class _Ledger(BaseModel):
    copies: dict[str, str] = {}  # the digest of each original
    off: list[str] = []


def import_skills(home: DataFolder, foreign: ExternalSkills) -> None:
    """Never writes to the other program's folders. A skill that cannot be taken is logged and left."""
    file = home.root / "adopted-skills.json"
    if not (foreign.folders or foreign.off or file.exists()):
        return
    if (lock := try_lock(home.locks / "adoption")) is None:  # another process is doing the same
        return
    with lock:
        try:
            tracker = _Ledger.model_validate_json(file.read_bytes()) if file.exists() else _Ledger()
        except ValidationError:
            log.warning(
                "%s is damaged, so no skill is copied or updated. Delete it to have them all copied again, "
                "even those that were removed here.",
                file,
            )
            return
        off = {name for name in map(normalize_name, foreign.off) if is_valid_name(name)}
        # Started without the other program's files, we learn nothing of what it has switched on.
        if foreign.folders or foreign.off:
            for name in off.symmetric_difference(tracker.off):
                SkillInstaller(home).switch(name, on=name not in off)
            tracker.off = sorted(off)
        for name, (inner, folder) in dict(_found(foreign)).items():
            try:
                tracker.copies[name] = _copy(home, name, inner, folder, tracker.copies.get(name))
            except (SkillError, OSError) as error:
                log.warning("The skill in %s is not taken. %s", folder, error)
        draft = file.with_suffix(".new")
        draft.write_text(tracker.model_dump_json(), "utf-8")
        draft.replace(file)


def _found(foreign: ExternalSkills) -> Iterator[tuple[str, tuple[str, Path]]]:
    for top in foreign.folders:
        for inner, folder, file in discover(top, "", {}):
            try:
                if isinstance(file, SkillError):
                    raise file
                yield read_front_matter(folder / file, folder.name).name, (inner, folder)
            except SkillError as error:
                log.warning("The skill in %s is not taken. %s", folder, error)


def _copy(home: DataFolder, name: str, inner: str, folder: Path, last: str | None) -> str:
    """Returns the digest of the original, which `last` was when it was last copied."""
    source, installer = sources.from_folder(folder), SkillInstaller(home)
    if (digest := _digest(source)) == last:
        return digest
    if (rival := SkillLibrary(home).current().find(name)) and not rival.built_in:
        if (present := _digest(sources.from_folder(rival.folder))) == digest:
            return digest
        if present != last:
            raise SkillError(f"{rival.folder} differs. Keep one, or run `chital skills install --replace`.")
    staged = installer.stage(source)
    try:
        installer.install(staged.ticket, inner=inner)  # its scripts may name their own path
    finally:
        installer.discard(staged.ticket)
    log.info("The skill %s was copied from %s", name, folder)
    return digest


def _digest(source: sources.SkillSource) -> str:
    digest, room = hashlib.sha256(), sources.MAX_SKILL_MB * 2**20
    for names in sorted(source.files, key=lambda names: ("/".join(names).lower(), names)):
        digest.update(b"\0" + "/".join(names).lower().encode() + b"\0")
        with source.files[names]() as file:
            while chunk := file.read(2**20):
                if (room := room - len(chunk)) < 0:
                    raise SkillError(sources.TOO_LARGE_MESSAGE)
                digest.update(chunk)
    return digest.hexdigest()
