"""The skills to import from another program, such as DeerFlow."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ExternalSkills:
    folders: tuple[Path, ...] = ()  # a skill in a later one replaces one of the same name
    off: frozenset[str] = frozenset()  # names of disabled skills, built-in ones included
