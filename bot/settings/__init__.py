"""What the operator has configured. docs/reference/settings.md is the reference."""

from bot.settings.model import Section, Settings
from bot.settings.values import SettingsError

__all__ = ["Section", "Settings", "SettingsError"]
