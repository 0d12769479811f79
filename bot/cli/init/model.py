"""Asks for a provider and one of its models, and tests the choice with a tool call."""

import re
from dataclasses import dataclass, replace

from agent_core.common.redaction import SecretRedactor
from agent_core.llm.servers import ANTHROPIC_URL, OPENAI_URL, Server, read_url
from agent_core.llm.spec import ModelSpec
from agent_core.settings.values import Value
from bot import doctor
from bot.cli.init.questions import ask, ask_hidden, confirm, print_finding
from bot.settings import Settings

MAX_SHOWN_MODELS = 20


@dataclass(frozen=True)
class ProviderChoice:
    name: str
    server: Server
    model: str = ""  # the last answer


PROVIDERS = {
    "1": ProviderChoice("OpenAI", Server(OPENAI_URL)),
    "2": ProviderChoice("DeepSeek", Server("https://api.deepseek.com/v1")),
    "3": ProviderChoice("Qwen", Server("https://dashscope.aliyuncs.com/compatible-mode/v1")),
    "4": ProviderChoice("OpenRouter", Server("https://openrouter.ai/api/v1")),
    "5": ProviderChoice("Ollama, on this machine", Server("http://127.0.0.1:11434/v1")),
    "6": ProviderChoice("Another OpenAI-compatible URL, such as Azure's", Server("")),
    "7": ProviderChoice("Anthropic", Server(ANTHROPIC_URL, api="anthropic")),
}


async def ask_for_model(settings: Settings) -> dict[str, str | None]:
    """Ask until a model works, and return the variables to save. None means that one is removed."""
    print("Chital needs a model that can call tools. With no key yet, press Ctrl-C and try `make demo`.\n")
    menu = {number: provider.name for number, provider in PROVIDERS.items()}
    if settings.models:
        menu = {"0": f"Keep {settings.models[0].name}", **menu}
    print("\n".join(f"  {number}  {name}" for number, name in menu.items()), end="\n\n")
    providers = dict(PROVIDERS)
    choice = next(iter(menu))
    while (choice := ask("Provider", lambda answer: answer.choice(menu, ""), choice)) != "0":
        server = _ask_for_server(providers[choice].server, PROVIDERS[choice].server)
        model = await _ask_for_name(server, providers[choice].model)
        providers[choice] = replace(providers[choice], server=server, model=model)
        if await _try_model(_spec(server, model)):
            _warn_of_fixed_window(settings, model)
            return _variables(settings, server, model)
        print("Correct what is wrong. Enter keeps an answer.\n")
    return {}


def _ask_for_server(last: Server, usual: Server) -> Server:
    def checked(answer: Value) -> str:
        read_url(answer)
        return answer.text()

    server = read_url(Value("", "That", ask("URL", checked, last.url)))
    if server.api == "auto":
        server = replace(server, api=last.api if server.url == last.url else usual.api)
    hint = "; Enter keeps it" if last.key else "" if server.lacks_key else "; Enter if it needs none"
    while not (key := ask_hidden(f"API key (hidden{hint})") or last.key) and server.lacks_key:
        print("This provider needs a key.")
    return replace(server, key=key)


async def _ask_for_name(server: Server, last: str) -> str:
    from agent_core.llm.model_list import list_models  # the HTTP client is slow to load

    secrets = SecretRedactor([server.key] if server.key else [])
    names = shown = [name for name in await list_models(_spec(server, "")) if secrets.redact(name) == name]
    if not names:
        deployment = re.search(r"/openai/deployments/([^/?]+)", server.url)
        print("The provider gave no list of its models. Type a model's name, or on Azure a deployment's.")
        return ask("Model", Value.text, deployment[1] if deployment else last)
    default, search = last or (names[0] if len(names) == 1 else ""), ""
    while True:
        _show(shown)
        answer = ask("Model", Value.text, default)
        numbered = {str(number): name for number, name in enumerate(shown[:MAX_SHOWN_MODELS], 1)}
        if answer in numbered:
            return numbered[answer]
        found = [name for name in names if all(word in name.lower() for word in answer.lower().split())]
        if answer in (*names, search) or not found:  # a list may leave out aliases, so the check decides
            return answer
        default = search = answer
        shown = found


def _show(names: list[str]) -> None:
    print()
    for number, name in enumerate(names[:MAX_SHOWN_MODELS], 1):
        print(f"  {number:>2}  {name}")
    if len(names) > MAX_SHOWN_MODELS:
        print(f"      and {len(names) - MAX_SHOWN_MODELS} more")
    print("\nType a number or a name. Part of a name searches the list.")


async def _try_model(spec: ModelSpec) -> bool:
    """Check the model, and return whether it should be saved."""
    print("Checking the model...")
    findings = await doctor.run_check(doctor.check_model(spec), doctor.MODEL_TIMEOUT_SECONDS)
    for finding in findings:
        print_finding(finding, spec.api_key)
    failures = [finding for finding in findings if finding.mark == "FAIL"]
    if failures and all(isinstance(finding, doctor.ToolCallFinding) for finding in failures):
        return confirm("Use it anyway?")
    return not failures


def _spec(server: Server, model: str) -> ModelSpec:
    return ModelSpec(model, model, server.url, server.key, api=server.api)


def _warn_of_fixed_window(settings: Settings, model: str) -> None:
    if (
        settings.models
        and (earlier := settings.models[0]).window_source == "settings"
        and earlier.name != model
    ):
        print(
            f"Note: {earlier.name} was given a context window of {earlier.context_window:,} tokens. "
            f"If CHITAL_CONTEXT_WINDOW sets that, it holds for {model} too."
        )


def _variables(settings: Settings, server: Server, model: str) -> dict[str, str | None]:
    prefix = "ANTHROPIC" if server.api == "anthropic" else "OPENAI"
    variables: dict[str, str | None] = {
        "CHITAL_MODEL": model,
        "CHITAL_MODEL_API": None if server.api == "auto" else server.api,
        f"{prefix}_BASE_URL": server.url,
        f"{prefix}_API_KEY": server.key,
    }
    if (
        server.api == "auto" and not server.key
    ):  # Anthropic's variables would override a server that needs no key
        if "ANTHROPIC_BASE_URL" in settings.overrides:  # it is not ours to remove
            return variables | {"CHITAL_MODEL_API": "chat"}
        return variables | {"ANTHROPIC_BASE_URL": None, "ANTHROPIC_API_KEY": None}
    return variables
