"""What the operator has configured. docs/settings.md is the reference."""

from bot.settings.model import Section, Settings
from bot.settings.values import SettingsError

__all__ = ["Section", "Settings", "SettingsError"]
