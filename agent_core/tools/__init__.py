"""The built-in tools."""

from agent_core.agent.services import Services
from agent_core.tools.base import Tool
from agent_core.tools.delivery import PresentFiles
from agent_core.tools.dialogue import AskClarification, WriteTodos
from agent_core.tools.files import ReadFile, StrReplace, ViewImage, WriteFile
from agent_core.tools.memory import MemoryAdd, MemoryDelete, MemorySearch
from agent_core.tools.shell import Bash
from agent_core.tools.tasks import Task

_ALL: tuple[type[Tool], ...] = (
    *(WriteTodos, Bash, ReadFile, WriteFile, StrReplace, PresentFiles, ViewImage),
    *(Task, AskClarification, MemoryAdd, MemorySearch, MemoryDelete),
)


def built_in_tools(services: Services) -> list[type[Tool]]:
    return [tool for tool in _ALL if services.sandbox or tool is not Bash]
