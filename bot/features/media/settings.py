"""The endpoints that make pictures and video."""

from agent_core.features.media.settings import MediaOptions
from bot.settings.servers import read_endpoint
from bot.settings.sources import Sources


def read(sources: Sources) -> MediaOptions:
    return MediaOptions(
        image=read_endpoint(sources, "IMAGE", "/images/generations"),
        video=read_endpoint(sources, "VIDEO", "/videos"),
    )
