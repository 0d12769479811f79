"""Lists the models, the types of sub-agent and the chat commands."""

from agent_core.llm.model_facts import with_facts
from agent_core.runs.settings import Options
from bot.inbound.commands import menu
from bot.threads import shapes
from bot.threads.service import Caller, Desk


async def models(desk: Desk) -> shapes.Models:
    found: list[shapes.Model] = [
        {
            "name": model.name,
            "model": model.model,
            "display_name": model.display_name or model.name,
            "default": number == 0,
            "context_window": model.context_window,
            "supports_vision": model.supports_vision,
        }
        for number, model in enumerate(await with_facts(desk.settings.models))
    ]
    return {"models": found, "token_usage": {"enabled": True}}


async def agents(desk: Desk) -> shapes.Agents:
    kinds = desk.settings.sections[Options].kinds.items()
    return {"agents": [{"name": name, "description": k.description, "model": k.model} for name, k in kinds]}


async def commands(desk: Desk, caller: Caller) -> shapes.Commands:
    allowed = menu((each for each in desk.services.commands.values() if caller.role >= each.role), desk.say)
    return {
        "commands": [
            {"name": c.name, "argument": c.argument, "description": dict(c.descriptions)} for c in allowed
        ]
    }
