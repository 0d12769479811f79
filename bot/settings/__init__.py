"""Loads the operator's settings from variables and files. docs/reference/settings.md lists them all."""

from agent_core.settings import SettingsError
from bot.settings.loaded import Settings

__all__ = ["Settings", "SettingsError"]
