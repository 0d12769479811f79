"""The skills feature: folders of instructions and scripts that the model reads when a task needs them."""

from agent_core.common.data_folder import DataFolder
from agent_core.features.skills.importer import import_skills
from agent_core.features.skills.library import SkillLibrary, unavailable_tools
from agent_core.features.skills.settings import ExternalSkills
from bot.common.commands import ChatCommand
from bot.common.services import AppServices
from bot.feature import Feature
from bot.features.skills import commands
from bot.features.skills.hooks import SkillInboundHooks
from bot.settings import Settings


def _open_library(services: AppServices) -> SkillLibrary:
    return SkillLibrary(
        services.home, unavailable_tools(services.sections, shell=bool(services.sandbox_name))
    )


def _import_external_skills(settings: Settings) -> None:
    import_skills(DataFolder(settings.home), settings.sections[ExternalSkills])


FEATURE = Feature(
    toolset="agent_core.features.skills.tools:SkillToolset",
    commands=[ChatCommand("skills", commands.manage, "[PAGE|TEXT]")],
    routes="bot.features.skills.routes:ROUTES",
    parts=[_open_library, SkillInboundHooks],
    on_start=[_import_external_skills],
)
