"""Reads the language models from the variables and from the list `models` in config.yaml."""

import importlib.util
import math
import re
from dataclasses import replace
from typing import Any

from agent_core.llm import servers
from agent_core.llm.prices import Pricing
from agent_core.llm.servers import Server
from agent_core.llm.spec import ApiKind, ModelSpec
from agent_core.settings.values import SettingsError, Value
from bot.settings.sources import Sources

MIN_CONTEXT_TOKENS = 1000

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
ANTHROPIC_CLASSES = ("chatanthropic", "claudechatmodel")  # these mean `api: anthropic`
IDLE_KEYS = ("idle_timeout", "stream_chunk_timeout", "timeout", "request_timeout")
KEYS = (
    *("name", "model", "use", "api"),
    *("api_key", "gemini_api_key", "base_url", "api_base"),
    *("context_window", "supports_vision", "pricing", "fallbacks", "max_concurrency"),
    *("display_name", "fallback_after", "total_timeout", *IDLE_KEYS),
    *("supports_thinking", "thinking", "when_thinking_enabled", "when_thinking_disabled"),
)
OPTIONS: dict[str, tuple[Any, str]] = {
    "max_tokens": (int, "a whole number"),
    "max_completion_tokens": (int, "a whole number"),
    "seed": (int, "a whole number"),
    "temperature": (float, "a number, such as 0.7"),
    "top_p": (float, "a number, such as 0.9"),
    "frequency_penalty": (float, "a number"),
    "presence_penalty": (float, "a number"),
    "reasoning_effort": (str, "a word, such as low"),
    "extra_body": (dict[str, Any], "a section"),
    "default_headers": (dict[str, str], "a section whose values are text"),
}
IGNORED = ("description", "supports_reasoning_effort", "max_retries")
# Another class still gets these as its arguments.
CLIENT_KEYS = (
    *("use_responses_api", "output_version", "anthropic_api_key", "anthropic_api_url"),
    *("enable_prompt_caching", "prompt_cache_size", "auto_thinking_budget", "retry_max_attempts"),
)
ANTHROPIC_OPTIONS = ("top_k", "betas")
PRICES = (
    "input_per_million",
    "output_per_million",
    "input_cache_hit_per_million",
    "input_cache_write_per_million",
)


def read_models(sources: Sources) -> tuple[ModelSpec, ...]:
    """Return the configured models, with the default one first."""
    chosen, api = sources.variable("CHITAL_MODEL"), servers.read_api(sources.variable("CHITAL_MODEL_API"))
    for variable in servers.VARIABLES:  # a misspelt one is pointed out even if no model needs it
        sources.variable(variable)
    defaults = _with_limits(
        ModelSpec("", "", "", api=api),
        *map(
            sources.variable,
            ("CHITAL_CONTEXT_WINDOW", "CHITAL_MODEL_IDLE_TIMEOUT", "CHITAL_MODEL_TOTAL_TIMEOUT"),
        ),
    )
    models: dict[str, ModelSpec] = {}
    fallbacks: dict[str, Value] = {}
    skipped: dict[str, str] = {}
    broken: list[SettingsError] = []
    for entry in sources.config["models"].entries():
        if not (name := (entry["name"].text() or entry["model"].text()).lower()):
            raise entry.error("names no model. Add `model:` with the provider's name for it")
        if remedy := _missing_class_remedy(entry["use"]):
            sources.warn(entry, f"is skipped, as its `use` is not installed. {remedy}")
            skipped[name] = remedy
            continue
        try:
            if name in models:
                raise entry.error("has the name of an earlier model. Give each its own")
            is_default = name == chosen.text().lower() if chosen else not models
            models[name] = _read_entry(entry, sources, defaults, is_default)
            fallbacks[name] = entry["fallbacks"]
        except SettingsError as error:
            # DeerFlow sets a model up only when it is chosen, so its files have some that never worked.
            if not sources.deerflow or (name == chosen.text().lower() and name not in models):
                raise
            broken.append(error)
            skipped[name] = str(error)
            sources.warnings.append(f"{error} That model is skipped.")
    if broken and not (models or chosen):
        raise broken[0]
    if name := chosen.text():
        if not (first := models.get(name.lower())):
            if remedy := skipped.get(name.lower(), ""):
                raise chosen.error(f"names a model whose `use` is not installed. {remedy}")
            if (server := servers.shared_server(sources, api)).lacks_key:
                prefix = "ANTHROPIC" if server.api == "anthropic" else "OPENAI"
                keys = "OPENAI_API_KEY or ANTHROPIC_API_KEY" if server.api == "auto" else f"{prefix}_API_KEY"
                if models:
                    raise chosen.error(
                        f"is not among `models` ({', '.join(models)}). Name one, or set {keys}"
                    )
                raise chosen.error(
                    f"needs a key. Set {keys}, or {prefix}_BASE_URL for a server that needs none"
                )
            first = replace(
                defaults, name=name, model=name, base_url=server.url, api_key=server.key, api=server.api
            )
        models = {name.lower(): first} | models
    for name, value in fallbacks.items():
        others = [other.lower() for other in value.phrases()]
        if any(other not in models and other not in skipped for other in others):
            raise value.error("names a model that is not in `models`. Use the `name` of another entry")
        models[name] = replace(models[name], fallbacks=tuple(models[o].name for o in others if o in models))
    return tuple(models.values())


def class_name(use: Value) -> str:
    """Return the name of the class in a `use` setting, in lower case."""
    return re.split(r"[:.]", use.text())[-1].lower() or "chatopenai"


def _missing_class_remedy(use: Value) -> str:
    """Return the remedy if the class is not installed. It is not imported, as that can take seconds."""
    if class_name(use) in (*COMPATIBLE, *ANTHROPIC_CLASSES):
        return ""
    if not (path := re.fullmatch(r"([A-Za-z_]\w*)[\w.]*[:.]\w+", use.text())):
        raise use.error("is not the path of a class. Write it like langchain_ollama:ChatOllama")
    otherwise = "`use`, and set base_url to the provider's OpenAI-compatible URL"
    if class_name(use) == "codexchatmodel":
        return "Chital cannot use a ChatGPT sign-in. Remove `use`, and give an api_key"
    if path[1] == "deerflow":
        return f"Remove {otherwise}"
    if importlib.util.find_spec(path[1]):
        return ""
    return f"Install the package {path[1].replace('_', '-')}; or remove {otherwise}"


def _read_entry(entry: Value, sources: Sources, defaults: ModelSpec, is_default: bool) -> ModelSpec:
    if built_in := class_name(entry["use"]) in (*COMPATIBLE, *ANTHROPIC_CLASSES):
        server = _read_server(entry, sources, defaults.api, is_default)
    elif entry["api"]:
        raise entry["api"].error(
            "cannot be set beside `use`, whose class chooses the API. Remove one of the two"
        )
    else:
        url = entry["base_url"] or entry["api_base"]
        key = (entry["api_key"] or entry["gemini_api_key"]).credential()
        server = Server(url.url("/chat/completions") if url else "", key)
    idle = next((entry[name] for name in IDLE_KEYS if entry[name]), entry["idle_timeout"])
    return replace(
        _with_limits(defaults, entry["context_window"], idle, entry["total_timeout"]),
        name=entry["name"].text() or entry["model"].text(),
        model=entry["model"].text() or entry["name"].text(),
        fallback_after=_seconds(entry["fallback_after"], 60) if entry["fallback_after"] else None,
        base_url=server.url,
        api_key=server.key,
        api=server.api,
        options=_options(entry, sources, built_in, server.api),
        supports_vision=_flag(entry["supports_vision"]),
        pricing=_pricing(entry["pricing"], sources),
        max_concurrency=entry["max_concurrency"].number(defaults.max_concurrency),
        use="" if built_in else entry["use"].text(),
        display_name=entry["display_name"].text(),
    )


def _read_server(entry: Value, sources: Sources, shared_api: ApiKind, is_default: bool) -> Server:
    """Find an entry's server. CHITAL_MODEL_API applies to the default model, and with no URL or key."""
    kind = class_name(entry["use"])
    url = entry["base_url"] or entry["api_base"] or entry["anthropic_api_url"]
    key = (entry["api_key"] or entry["gemini_api_key"] or entry["anthropic_api_key"]).credential()
    has_url = bool(url or COMPATIBLE.get(kind))
    api = shared_api if is_default or not (has_url or key) else "auto"
    if kind in ANTHROPIC_CLASSES:
        api = "anthropic"
    elif _flag(entry["use_responses_api"]):
        api = "responses"
    api = servers.read_api(entry["api"], api)
    if has_url:
        server = servers.read_url(url) if url else Server(COMPATIBLE[kind])
        server = servers.with_api(replace(server, key=key or servers.key_of_server(sources, server)), api)
    elif key:
        server = servers.server_of_key(sources, key, api)
    elif kind in ANTHROPIC_CLASSES:
        server = servers.with_api(servers.anthropic_server(sources), api)
    elif entry["use"] and api != "anthropic":  # the class names OpenAI
        server = servers.with_api(servers.openai_server(sources), api)
    else:
        server = servers.shared_server(sources, api)
    if server.lacks_key:
        raise entry.error("needs a key. Add api_key, or base_url for a server that needs none")
    return server


def _with_limits(spec: ModelSpec, window: Value, idle: Value, total: Value) -> ModelSpec:
    idle_timeout = _seconds(idle, spec.idle_timeout)
    return replace(
        spec,
        context_window=window.number(spec.context_window, MIN_CONTEXT_TOKENS),
        window_source="settings" if window else spec.window_source,
        idle_timeout=idle_timeout,
        total_timeout=_seconds(total, max(spec.total_timeout, idle_timeout) if idle else spec.total_timeout),
    )


def _options(entry: Value, sources: Sources, built_in: bool, api: ApiKind) -> dict[str, Any]:
    """Collect the options for the provider. Thinking is on if it is supported, as in DeerFlow's chats."""
    thinks = _flag(entry["supports_thinking"]) is not False
    takes_any = not built_in or class_name(entry["use"]) in ANTHROPIC_CLASSES
    ours = (*KEYS, *IGNORED, *(CLIENT_KEYS if built_in else ()))
    further = ANTHROPIC_OPTIONS if api == "anthropic" else ()
    options: dict[str, Any] = {}
    for section in (entry, entry["when_thinking_enabled" if thinks else "when_thinking_disabled"]):
        if not takes_any:
            sources.warn_of_other_keys(section, [*ours, *OPTIONS, *further])
        for name, value in section.section().items():
            found: dict[str, Any] = {}
            if value and name in OPTIONS:
                found = {name: value.parse(*OPTIONS[name])}
            elif value and name == "thinking" and (thinks or section is not entry):
                found = {"extra_body": {name: value.tree()}} if built_in else {name: value.tree()}
            elif value and (name in further or (takes_any and name not in ours)):
                found = {name: value.tree()}
            options = _merged(options, found)
    if not all(re.fullmatch(r"[ -~]*", "".join(pair)) for pair in options.get("default_headers", {}).items()):
        raise entry["default_headers"].error("holds a character that a header cannot. Keep to ASCII")
    return options


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], new) if isinstance(new, dict) and isinstance(base.get(key), dict) else new
        for key, new in changes.items()
    }


def _pricing(section: Value, sources: Sources) -> Pricing | None:
    if not section:
        return None
    sources.warn_of_other_keys(section, ["currency", *PRICES])
    read, written, cached, cache_written = (section[name] for name in PRICES)

    def price(value: Value) -> float:
        return _amount(value, "a price, such as 2.5")

    currency = section["currency"].text().upper() or "USD"
    cache_write = price(cache_written) if cache_written else None
    return Pricing(price(read), price(written), price(cached or read), currency, cache_write)


def _flag(value: Value) -> bool | None:
    return value.parse(bool, "true or false") if value else None


def _seconds(value: Value, default: float) -> float:
    return _amount(value, f"a number of seconds, such as {default:g}", minimum=0.001) if value else default


def _amount(value: Value, expected: str, minimum: float = 0) -> float:
    if not minimum <= (amount := value.parse(float, expected)) < math.inf:
        raise value.error(f"must be {expected}")
    return amount
