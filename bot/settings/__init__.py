"""What the operator has configured. docs/settings.md is the reference."""

from bot.app.settings import Settings, load_settings
from bot.settings.values import SettingsError

__all__ = ["Settings", "SettingsError", "load_settings"]
