"""The configured models: the one in the variables, and the `models:` list."""

from typing import Any

from agent_core.models.spec import ModelSpec
from bot.settings.sources import Sources
from bot.settings.values import Value

OPENAI_URL = "https://api.openai.com/v1"

# The classes in a DeerFlow `use:` that speak Chat Completions, and the URL that some of them imply.
COMPATIBLE = {
    "chatopenai": "",
    "patchedchatopenai": "",
    "patchedchatminimax": "",
    "patchedchatstepfun": "",
    "patchedchatmimo": "",
    "vllmchatmodel": "",
    "mindiechatmodel": "",
    "chatdeepseek": "https://api.deepseek.com/v1",
    "patchedchatdeepseek": "https://api.deepseek.com/v1",
}
KEYS = ("name", "model", "use", "api_key", "base_url", "api_base")
OPTIONS: dict[str, tuple[Any, str]] = {
    "max_tokens": (int, "a whole number"),
    "max_completion_tokens": (int, "a whole number"),
    "seed": (int, "a whole number"),
    "temperature": (float, "a number, such as 0.7"),
    "top_p": (float, "a number, such as 0.9"),
    "frequency_penalty": (float, "a number"),
    "presence_penalty": (float, "a number"),
    "timeout": (float, "a number of seconds"),
    "request_timeout": (float, "a number of seconds"),
    "reasoning_effort": (str, "a word, such as low"),
    "extra_body": (dict[str, Any], "a section"),
    "default_headers": (dict[str, str], "a section whose values are text"),
}
IGNORED = (
    *("display_name", "description", "context_window", "pricing"),
    *("supports_thinking", "supports_vision", "supports_reasoning_effort"),
)


def read_models(sources: Sources) -> tuple[ModelSpec, ...]:
    """The default comes first."""
    chosen, url, key = map(sources.variable, ("CHITAL_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"))
    models: dict[str, ModelSpec] = {}
    for entry in sources.config["models"].entries():
        if spec := _read_entry(entry, sources, url, key):
            if spec.name.lower() in models:
                raise entry.error("has the name of an earlier model. Give each its own")
            models[spec.name.lower()] = spec
    if not (name := chosen.text()):
        return tuple(models.values())
    if listed := models.pop(name.lower(), None):
        return (listed, *models.values())
    if base_url(url) == OPENAI_URL and not key.credential():
        raise chosen.error("needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server that needs none")
    return (ModelSpec(name, name, base_url(url), key.credential()), *models.values())


def read_transcriber(sources: Sources) -> ModelSpec | None:
    model, url, key = (sources.variable(f"CHITAL_TRANSCRIPTION_{name}") for name in ("MODEL", "URL", "KEY"))
    if not model:
        return None
    if not url:
        url, key = sources.variable("OPENAI_BASE_URL"), key or sources.variable("OPENAI_API_KEY")
    return ModelSpec(
        model.text(), model.text(), base_url(url).removesuffix("/audio/transcriptions"), key.credential()
    )


def base_url(value: Value) -> str:
    return value.url("/chat/completions") if value else OPENAI_URL


def _read_entry(entry: Value, sources: Sources, shared_url: Value, shared_key: Value) -> ModelSpec | None:
    use = entry["use"].text().rpartition(":")[2].lower() or "chatopenai"
    if use not in COMPATIBLE:
        remedy = "Remove `use`, and set base_url to the provider's OpenAI-compatible URL"
        sources.warn(entry, f"is skipped, as its `use` is not OpenAI-compatible. {remedy}")
        return None
    sources.warn_of_other_keys(entry, [*KEYS, *OPTIONS, *IGNORED])
    if not (model := entry["model"].text() or entry["name"].text()):
        raise entry.error("names no model. Add `model:` with the provider's name for it")
    own_url = entry["base_url"] or entry["api_base"]
    url = base_url(own_url) if own_url else COMPATIBLE[use] or base_url(shared_url)
    # OPENAI_API_KEY belongs to one server, and is never lent to another.
    key = entry["api_key"].credential() or (shared_key.credential() if url == base_url(shared_url) else "")
    if url == OPENAI_URL and not key:
        raise entry.error("needs a key. Add api_key, or base_url for a server that needs none")
    options = {name: entry[name].parse(*OPTIONS[name]) for name in OPTIONS if entry[name]}
    if "request_timeout" in options:
        options.setdefault("timeout", options.pop("request_timeout"))
    return ModelSpec(entry["name"].text() or model, model, url, key, options)
