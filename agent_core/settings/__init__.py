"""What a feature needs to declare its settings. `field_types` has the types for the fields."""

from agent_core.settings.section import NamedEntries, Section, SettingsSources, reader, setting
from agent_core.settings.values import SettingsError, Value

__all__ = ["NamedEntries", "Section", "SettingsError", "SettingsSources", "Value", "reader", "setting"]
