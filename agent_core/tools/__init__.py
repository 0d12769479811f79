"""The built-in tools."""

from agent_core.tools.base import Tool
from agent_core.tools.delivery import PresentFiles
from agent_core.tools.dialogue import AskClarification, WriteTodos
from agent_core.tools.files import ReadFile, StrReplace, ViewImage, WriteFile
from agent_core.tools.memory import MemoryAdd, MemoryDelete, MemorySearch
from agent_core.tools.shell import Bash

_ALL: tuple[type[Tool], ...] = (
    *(WriteTodos, Bash, ReadFile, WriteFile, StrReplace, PresentFiles, ViewImage),
    *(AskClarification, MemoryAdd, MemorySearch, MemoryDelete),
)


def built_in_tools(*, shell: bool) -> dict[str, type[Tool]]:
    return {tool.name: tool for tool in _ALL if shell or tool is not Bash}
