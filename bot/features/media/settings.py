"""The endpoints that make pictures and video."""

from agent_core.features.media.settings import MediaSettings
from bot.settings.servers import read_endpoint
from bot.settings.sources import Sources


def read(sources: Sources) -> MediaSettings:
    return MediaSettings(
        image=read_endpoint(sources, "IMAGE", "/images/generations"),
        video=read_endpoint(sources, "VIDEO", "/videos"),
    )
