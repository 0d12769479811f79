"""Locates the migrations and built-in skills, in a checkout or inside an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

MIGRATIONS_DIR = _ROOT / "migrations"
BUNDLED_SKILLS_DIR = _ROOT / "skills"
