"""Skills that another program keeps. Light enough to import with the settings."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ExternalSkills:
    folders: tuple[Path, ...] = ()  # a skill in a later one replaces its namesake
    off: frozenset[str] = frozenset()  # by name, whoever's the skill is
