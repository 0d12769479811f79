"""The endpoints that make pictures and video."""

from agent_core.media.options import MediaOptions
from agent_core.models.spec import ModelSpec
from bot.settings.models import base_url
from bot.settings.sources import Sources


def read(sources: Sources) -> MediaOptions:
    return MediaOptions(
        image=read_endpoint(sources, "IMAGE", "/images/generations"),
        video=read_endpoint(sources, "VIDEO", "/videos"),
    )


def read_endpoint(sources: Sources, kind: str, route: str) -> ModelSpec | None:
    """The chat model's key is used only with the chat model's URL."""
    model, url, key = (sources.variable(f"CHITAL_{kind}_{name}") for name in ("MODEL", "URL", "KEY"))
    if not model:
        if url or key:
            sources.warn(url or key, f"does nothing without CHITAL_{kind}_MODEL. Set that too")
        return None
    if not url:
        url, key = sources.variable("OPENAI_BASE_URL"), key or sources.variable("OPENAI_API_KEY")
    return ModelSpec(model.text(), model.text(), base_url(url).removesuffix(route), key.credential())
