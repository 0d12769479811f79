"""The web feature: the model searches the web and reads its pages."""

from bot.feature import Feature
from bot.features.web import checks, settings
from bot.settings import Section

FEATURE = Feature(
    settings=Section(settings.KEYS, lambda sources, _: settings.read(sources)),
    toolset="agent_core.features.web.tools:WebToolset",
    checks={"web search": checks.check_search},
)
