"""Offers each media tool only when its endpoint is set."""

from collections.abc import Sequence

from agent_core.features.media.settings import MediaSettings
from agent_core.features.media.tools import GenerateImage, GenerateVideo
from agent_core.tools.tool import Tool
from agent_core.tools.toolset import Toolset


class MediaToolset(Toolset):
    def tools(self) -> Sequence[type[Tool]]:
        media = self.services.sections[MediaSettings]
        return [tool for tool, spec in ((GenerateImage, media.image), (GenerateVideo, media.video)) if spec]
