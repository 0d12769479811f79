"""The web feature: the model searches the web and reads its pages."""

from agent_core.features.web.settings import WebSettings
from bot.feature import Feature
from bot.features.web import checks

FEATURE = Feature(
    settings=WebSettings,
    toolset="agent_core.features.web.tools:WebToolset",
    checks={"web search": checks.check_search},
)
