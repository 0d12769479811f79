"""The media feature: the model generates pictures and video."""

from bot.feature import Feature
from bot.features.media import settings
from bot.settings import Section

FEATURE = Feature(
    settings=Section((), lambda sources, _: settings.read(sources)),
    toolset="agent_core.features.media.tools:MediaToolset",
)
