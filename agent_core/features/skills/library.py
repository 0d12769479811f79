"""Finds the skills on disk, and notices when they change."""

import itertools
import math
import os
import shlex
import stat
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent_core.common.by_type import ByType
from agent_core.common.data_folder import DataFolder
from agent_core.common.workspace import SKILLS_DIR
from agent_core.features.skills.front_matter import (
    SKILL_FILE,
    FrontMatter,
    SkillError,
    normalize_name,
    read_front_matter,
)
from agent_core.runs.settings import OptionalTools

RESCAN_SECONDS = 2.0  # how long an edit inside a skill's folder may go unnoticed
MAX_GROUP_DEPTH = 4
MAX_FOLDERS = 5_000

_LINK_MESSAGE = "It is a symbolic link, which the sandbox cannot follow. Put a copy there instead."
_ARCHIVE_MESSAGE = (
    "It is an archive. Install it with `chital skills install`, and delete it from this folder."
)

_Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path
    path: str  # of its SKILL.md, in the sandbox
    built_in: bool
    disabled: bool
    lacks: str  # a tool that it needs, and that is not offered
    license: str

    @property
    def usable(self) -> bool:
        return not (self.disabled or self.lacks)


@dataclass(frozen=True)
class SkippedSkill:
    """A folder or file that cannot be used as a skill, and why."""

    name: str  # its path below the skills folder
    reason: str
    folder: Path
    built_in: bool


@dataclass(eq=False)
class SkillCatalogue:
    """The result of one scan of the skill folders."""

    skills: dict[str, Skill] = field(default_factory=dict)
    skipped: list[SkippedSkill] = field(default_factory=list)
    groups: dict[Path, _Stamp] = field(default_factory=dict)  # folders that change as skills come and go
    headers: dict[tuple[Path, _Stamp], FrontMatter | str] = field(default_factory=dict)  # a str is an error
    files: dict[str, _Stamp] = field(default_factory=dict)  # the other paths that the scan depends on
    settled: bool = False  # no file was so new that another change could leave the same stamp

    def find(self, name: str) -> Skill | None:
        return self.skills.get(normalize_name(name))


class SkillLibrary:
    """Caches the last scan, and scans again when something on disk has changed."""

    def __init__(self, home: DataFolder, absent_tools: Collection[str] = ()) -> None:
        self._home, self._absent_tools = home, absent_tools
        self._last, self._checked = SkillCatalogue(), -math.inf

    def current(self) -> SkillCatalogue:
        """Return the current skills.

        While nothing changes, this costs three stat calls, and sometimes one per skill.
        """
        last, now = self._last, time.monotonic()
        stale = any(_stamp(folder) != stamp for folder, stamp in last.groups.items())
        if not stale and now - self._checked >= RESCAN_SECONDS:
            self._checked = now
            stale = not last.settled or any(_stamp(file) != stamp for file, stamp in last.files.items())
        if stale:
            self._last = self._scan()
        return self._last

    def _scan(self) -> SkillCatalogue:
        settled_before = (time.time() - RESCAN_SECONDS) * 1e9
        found = SkillCatalogue(groups={self._home.disabled_skills: _stamp(self._home.disabled_skills)})
        disabled = {switch.name for switch in self._home.disabled_skills.glob("*")}
        for mount, top in self._home.skill_mounts.items():
            built_in = top != self._home.skills
            for inner, folder, file in discover(top, "", found.groups):
                try:
                    header = self._header(folder, file, found)
                    if (duplicate := found.skills.get(header.name)) and duplicate.built_in == built_in:
                        raise SkillError(
                            f"The skill in {duplicate.folder.name} has the same name. Rename one."
                        )
                except SkillError as error:
                    found.skipped.append(SkippedSkill(inner, str(error), folder, built_in))
                    continue
                found.skills[header.name] = Skill(
                    header.name,
                    header.description,
                    folder,
                    f"{SKILLS_DIR}/{mount}/{inner}/{file}",
                    built_in,
                    disabled=header.name in disabled,
                    lacks=header.needs_tool if header.needs_tool in self._absent_tools else "",
                    license=header.license,
                )
        stamps = (*found.groups.values(), *found.files.values())
        found.settled = all(stamp[2] < settled_before for stamp in stamps if stamp)
        return found

    def _header(self, folder: Path, file: str | SkillError, found: SkillCatalogue) -> FrontMatter:
        if isinstance(file, SkillError):
            found.files[str(folder)] = _stamp(folder)
            raise file
        stamp = found.files[f"{folder}/{file}"] = _stamp(f"{folder}/{file}")
        key = folder, stamp
        try:
            known = self._last.headers.get(key) or read_front_matter(folder / file, folder.name)
        except SkillError as error:
            known = str(error)
        found.headers[key] = known
        if isinstance(known, str):
            raise SkillError(known)
        return known


def unavailable_tools(sections: ByType, *, shell: bool) -> frozenset[str]:
    """Return the built-in tools that the settings leave out."""
    absent = {name for section in sections.all(OptionalTools) for name in section.absent_tools}
    return frozenset(absent if shell else absent | {"bash"})


def access_problem(home: DataFolder, skill: Skill) -> str:
    """Return why the sandbox cannot read a skill, or an empty string.

    When the bot runs as root, commands run as another user, so the files must be world-readable.
    """
    if os.geteuid() != 0 or skill.built_in:
        return ""
    above = [folder for folder in skill.folder.parents if folder.is_relative_to(home.skills)]
    for path in itertools.chain(above, [skill.folder], itertools.islice(skill.folder.rglob("*"), 5_000)):
        try:
            mode = path.stat().st_mode
        except OSError:
            continue
        needed = stat.S_IROTH | (stat.S_IXOTH if stat.S_ISDIR(mode) else 0)
        if mode & needed != needed:
            target = shlex.quote(_printable(str(path if path in above else skill.folder)))
            return f"Commands in the sandbox cannot read all of it. Run: chmod -R a+rX {target}"
    return ""


def discover(
    folder: Path, inner: str, groups: dict[Path, _Stamp]
) -> Iterator[tuple[str, Path, str | SkillError]]:
    """Yield each skill's relative path, its folder, and the name of its SKILL.md or an error."""
    stamp = _stamp(folder)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        entries = []
        if not isinstance(error, FileNotFoundError):
            yield inner or folder.name, folder, SkillError(f"Cannot list it: {error.strerror}.")
            groups[folder] = stamp
            return
    if inner and (
        file := next((entry for entry in entries if entry.name.lower() == SKILL_FILE.lower()), None)
    ):
        regular = file.is_file(follow_symlinks=False)
        problem = f"{SKILL_FILE} is a link, or not a regular file. Put a copy there instead."
        yield inner, folder, file.name if regular else SkillError(problem)
        return
    groups[folder] = stamp
    found = False
    for entry in entries if inner.count("/") < MAX_GROUP_DEPTH and len(groups) < MAX_FOLDERS else ():
        if entry.name.startswith((".", "_")):
            continue
        path, below = folder / entry.name, f"{inner}/{_printable(entry.name)}".lstrip("/")
        if entry.is_symlink():
            yield below, path, SkillError(_LINK_MESSAGE)
        elif entry.name.lower().endswith((".skill", ".zip")) and not entry.is_dir():
            yield below, path, SkillError(_ARCHIVE_MESSAGE)
        elif entry.name.lower() == SKILL_FILE.lower():
            yield below, path, SkillError("Move it into a folder of its own, named after the skill.")
        elif entry.name != _printable(entry.name):
            yield below, path, SkillError("Its name holds a character that cannot be shown. Rename it.")
        elif entry.is_dir():
            for item in discover(path, below, groups):
                found = True
                yield item
    if inner and "/" not in inner and not found:
        yield inner, folder, SkillError(f"It has no {SKILL_FILE}. Add one.")


def _printable(name: str) -> str:
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


def _stamp(path: Path | str) -> _Stamp:
    """Return a value that changes when the file does, or None if the file cannot be reached."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path costs more than the call)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
