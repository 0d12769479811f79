"""Lists the skills in the system prompt, and searches them when there are too many to list."""

import math
from collections.abc import Sequence

from agent_core.common.workspace import SKILLS_DIR
from agent_core.db.full_text import MAX_QUERY_TERMS, terms
from agent_core.features.skills.front_matter import SKILL_FILE
from agent_core.features.skills.library import Skill

MAX_PROMPT_CHARS = 1_850  # of the system prompt
MAX_SEARCH_RESULTS = 8

_OPENING = "Skills are files, not tools. If one fits the task, first read it with read_file and follow it."
_MORE = "There are more: before other work, look with find_skill."


def skills_prompt(skills: Sequence[Skill]) -> tuple[str, bool]:
    """Return the text for the system prompt, and whether it leaves any skill out."""
    if len(whole := _format_list(skills)) <= MAX_PROMPT_CHARS:
        return whole, False
    listed: list[Skill] = []
    for skill in skills:
        if skill.built_in and len(_format_list([*listed, skill])) + len(_MORE) < MAX_PROMPT_CHARS:
            listed.append(skill)
    text, separator = f"{_format_list(listed) or _OPENING}\n{_MORE}", " Among them: "
    for skill in skills:
        if skill not in listed and len(longer := text + separator + skill.name) <= MAX_PROMPT_CHARS:
            text, separator = longer, ", "
    return text, True


def short_skills_prompt(skills: Sequence[Skill]) -> str:
    """Return the text for a small context window, which lists only the team's own skills."""
    return skills_prompt([skill for skill in skills if not skill.built_in])[0]


def search(skills: Sequence[Skill], query: str) -> list[Skill]:
    """Return the matching skills, best first. Rare words, and words in the name, count more."""
    texts = [f"{skill.name} {skill.description}".casefold() for skill in skills]
    scores = [float(skill.name == query.strip()) * 1_000 for skill in skills]
    for term in terms(query)[:MAX_QUERY_TERMS]:
        stem = term.removesuffix("s") if len(term) > 3 else term
        hits = [n for n, text in enumerate(texts) if stem in text]
        for n in hits:
            scores[n] += math.log(1 + len(skills) / len(hits)) * (2 if stem in skills[n].name else 1)
    best = sorted(range(len(skills)), key=lambda n: -scores[n])[:MAX_SEARCH_RESULTS]
    return [skills[n] for n in best if scores[n]]


def _format_list(skills: Sequence[Skill]) -> str:
    lines = []
    for mount in ("public", "custom"):
        pattern = f"{SKILLS_DIR}/{mount}/{{}}/{SKILL_FILE}"
        if group := [skill for skill in skills if skill.built_in == (mount == "public")]:
            lines.append(f"In {pattern.format('NAME')}:")
        for skill in group:
            elsewhere = "" if skill.path == pattern.format(skill.name) else f" (at {skill.path})"
            lines.append(f"{skill.name}{elsewhere}: {skill.description}")
    return "\n".join([_OPENING, *lines]) if lines else ""
