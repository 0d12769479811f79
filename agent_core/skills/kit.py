"""Skill tools."""

from agent_core.tools.kit import Kit


class SkillKit(Kit):
    pass
