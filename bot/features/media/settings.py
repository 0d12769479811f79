"""The endpoints that make pictures and video."""

import re
from urllib.parse import quote

from agent_core.features.media.settings import MediaOptions
from agent_core.llm.spec import ModelSpec
from bot.settings import servers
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
    if url:
        return ModelSpec(model.text(), model.text(), servers.read_url(url, route).url, key.credential())
    shared = servers.openai_server(sources)
    if shared.url == servers.ANTHROPIC_URL:  # its key is in OPENAI_API_KEY, and it has no such endpoint
        shared = servers.Server(servers.OPENAI_URL)
    # Azure names the model in the path, where the chat model's deployment would be the wrong one.
    deployment = f"/openai/deployments/{quote(model.text())}?"
    base_url = re.sub(r"/openai(/deployments/[^/]+)?\?", deployment, shared.url)
    return ModelSpec(model.text(), model.text(), base_url, key.credential() or shared.key)
