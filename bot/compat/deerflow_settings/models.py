"""Translates DeerFlow's `models`: its own classes, and their other names for keys and variables."""

import importlib.util
from dataclasses import dataclass, replace
from typing import Any

from agent_core.settings.values import Value
from bot.compat.deerflow_settings.sections import is_off, is_on, without
from bot.settings.models import ANTHROPIC_CLASSES, COMPATIBLE, class_name
from bot.settings.sources import Sources


@dataclass(frozen=True)
class Vendor:
    """A provider that DeerFlow reaches through a LangChain package of its own."""

    use: str
    url: str  # of its Chat Completions, which is used when the package is not installed
    key_variables: tuple[str, ...] = ()

    @property
    def package(self) -> str:
        return self.use.partition(":")[0]


OLLAMA = Vendor("langchain_ollama:ChatOllama", "http://localhost:11434/v1")
GOOGLE = Vendor(
    "langchain_google_genai:ChatGoogleGenerativeAI",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
)
VENDORS = {
    "chatollama": OLLAMA,
    "chatgooglegenerativeai": GOOGLE,
}
ALIASES = {
    **dict.fromkeys(("openai_api_key", "anthropic_api_key", "google_api_key", "gemini_api_key"), "api_key"),
    **dict.fromkeys(("openai_api_base", "anthropic_api_url", "api_base"), "base_url"),
    **dict.fromkeys(("default_request_timeout", "read_timeout"), "timeout"),
}


def translate(sources: Sources) -> list[Value]:
    session = sources.config["channels"]["session"]["context"]
    entries = sources.config["models"].entries()
    if chosen := session["model_name"].text():
        entries.sort(key=lambda entry: entry["name"].text() != chosen)
    thinking = not is_off(session, "thinking_enabled")
    return [replace(entry, written=_entry(entry, sources, thinking)) for entry in entries]


def _entry(entry: Value, sources: Sources, thinking: bool) -> dict[str, Any]:
    keys: dict[str, Any] = {ALIASES[key]: value for key, value in entry.section().items() if key in ALIASES}
    keys |= {key: value for key, value in without(entry, *ALIASES).items() if value}
    keys["supports_thinking"] = thinking and is_on(entry, "supports_thinking")  # there, off unless it says so
    kind = class_name(entry["use"])
    if vendor := VENDORS.get(kind):
        return _of_vendor(keys, vendor, sources)
    if kind not in (*COMPATIBLE, *ANTHROPIC_CLASSES):
        if kind.startswith("patchedchat") and keys.get("base_url"):  # these only fix quirks of one server
            del keys["use"]
        return keys
    own_key, own_url = ("DEEPSEEK_API_KEY", "DEEPSEEK_API_BASE")
    if kind in ANTHROPIC_CLASSES:
        own_key, own_url = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
    elif "deepseek" not in kind:
        own_key, own_url = ("OPENAI_API_KEY", "OPENAI_API_BASE")
    key, url = sources.variables.find(own_key), sources.variables.find(own_url)
    if key and "base_url" in keys and "api_key" not in keys:
        sources.warn(entry, f"has no api_key, so its server is sent {own_key}, as in DeerFlow. Give it one")
    return {"api_key": key, "base_url": url} | keys


def _of_vendor(keys: dict[str, Any], vendor: Vendor, sources: Sources) -> dict[str, Any]:
    # The class would look in the environment, which has nothing from .env.
    keys.setdefault("api_key", next(filter(None, map(sources.variables.find, vendor.key_variables)), None))
    if vendor.key_variables and not keys["api_key"]:
        keys["api_key"] = (
            f"${vendor.key_variables[0]}"  # so that the model is skipped, with this name in the warning
        )
    own_url = keys.get("base_url")
    if importlib.util.find_spec(vendor.package) or (own_url and vendor is not OLLAMA):
        return keys | {"use": vendor.use}
    sources.unused.append(f"{vendor.package} (not installed, so Chat Completions is used)")
    for theirs in ("num_predict", "max_output_tokens"):
        if theirs in keys:
            keys["max_tokens"] = keys.pop(theirs)
    url = own_url.text().rstrip("/").removesuffix("/v1") + "/v1" if own_url else vendor.url
    return keys | {"use": None, "base_url": url}
