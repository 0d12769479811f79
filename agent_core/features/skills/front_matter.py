"""Parses the YAML header of a SKILL.md. Unknown keys are ignored, so a skill cannot grant itself anything."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import yaml

SKILL_FILE = "SKILL.md"
MAX_FILE_KB = 1_024
MAX_FRONT_MATTER_CHARS = 20_000
MAX_NAME_CHARS = 64

_HEADER = re.compile(r"\A(\s*)---[ \t]*(\n.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# People write prose here, where YAML would fail on ": " and drop whatever follows " #".
_PROSE = re.compile(r"""^(description)[ \t]*:[ \t]*([^\s"'|>\[{#].*(?:\n\s*[ \t]\S.*)*)""", re.I | re.M)
_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")


class SkillError(Exception):
    """A skill cannot be used. The message gives the cause and the fix, for the model or the user."""


@dataclass(frozen=True)
class FrontMatter:
    name: str
    description: str
    needs_tool: str = ""
    license: str = ""


def normalize_name(name: str) -> str:
    """Return a name's standard spelling. People type underscores, as Telegram's commands allow no hyphen."""
    return re.sub(r"[\s_.-]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")


def is_valid_name(name: str) -> bool:
    return len(name) <= MAX_NAME_CHARS and bool(_NAME.fullmatch(name))


def read_front_matter(file: Path, folder_name: str) -> FrontMatter:
    """Read and check a skill's header. The folder's name is the default name. Raises SkillError."""
    keys = _normalize_keys(_parse(_read_text(file)))
    name = normalize_name(_one_line(keys.get("name")) or folder_name)
    if not is_valid_name(name):
        raise SkillError(
            f"Give {SKILL_FILE} a `name:` of at most {MAX_NAME_CHARS} letters, digits and hyphens."
        )
    if not (description := _one_line(keys.get("description"))):
        raise SkillError(
            f"Give {SKILL_FILE} a `description:` that says what the skill does and when to use it."
        )
    needs_tool = _one_line(_normalize_keys(keys.get("metadata")).get("needs-tool"))
    return FrontMatter(name, description, needs_tool, _one_line(keys.get("license")))


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_FILE_KB * 1024:
            raise SkillError(f"{SKILL_FILE} is over {MAX_FILE_KB:,} kB. Move the detail to other files.")
        return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SkillError(f"{SKILL_FILE} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SkillError(f"Cannot read {SKILL_FILE}: {error.strerror}. Check its permissions.") from None


def _parse(text: str) -> object:
    if not (found := _HEADER.match(text)):
        raise SkillError(f"{SKILL_FILE} must begin with `name:` and `description:` between two lines of ---.")
    if len(found[2]) > MAX_FRONT_MATTER_CHARS:
        raise SkillError(
            f"The header of {SKILL_FILE} is over {MAX_FRONT_MATTER_CHARS:,} characters. Shorten it."
        )
    spaced = re.sub("[\u00a0\u3000]", " ", found[2])  # as pasted from a page, or typed in Chinese
    quoted = _PROSE.sub(lambda prose: "{}: '{}'".format(prose[1], prose[2].replace("'", "''")), spaced)
    try:
        # This loader makes only text, lists and mappings, so `name: 2048` and `null: x` are harmless.
        return yaml.load("\n" * found[1].count("\n") + quoted, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        problem = f"{error.problem}, near line {mark.line + 1 if mark else 1}"
    except (yaml.YAMLError, ValueError, OverflowError):
        problem = "it holds a character that is not allowed"
    except RecursionError:
        problem = "it is nested too deeply"
    raise SkillError(f"The header of {SKILL_FILE} is not valid YAML: {problem}. Correct it.")


def _normalize_keys(node: object) -> dict[str, object]:
    return {normalize_name(key): value for key, value in node.items()} if isinstance(node, dict) else {}


def _one_line(value: object) -> str:
    """Return one line without invisible characters, so that an admin sees all that the model will."""
    if not isinstance(value, str) or value in ("~", "null"):
        return ""
    return "".join(filter(str.isprintable, " ".join(value.split())))
