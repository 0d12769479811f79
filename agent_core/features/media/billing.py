"""Holds each generation to the budgets, and records what it costs."""

import asyncio
from dataclasses import replace
from typing import Any

from agent_core.agent import budget_checks
from agent_core.features.media.endpoint import MediaEndpoint
from agent_core.llm.media_usage import media_usage
from agent_core.llm.model_facts import with_media_price
from agent_core.llm.spec import Usage
from agent_core.tools.run_context import RunContext
from agent_core.tools.tool import ToolError

# What is counted if the provider gives no tokens, so that a budget in tokens limits these calls too.
TOKENS_PER_PICTURE = 4_000  # and per second of video
DEFAULT_VIDEO_SECONDS = 4


async def order(
    context: RunContext, endpoint: MediaEndpoint, route: str, units: int, **body: Any
) -> dict[str, Any]:
    """Post an order for so many pictures or seconds of video, and return the provider's answer."""
    spec = await with_media_price(endpoint.spec)
    currency = spec.media_pricing.currency if spec.media_pricing else None
    if problem := budget_checks.missing_price(context.services, currency, f"{endpoint.setting}_PRICE"):
        raise ToolError(f"Nothing was made, because {problem}.")
    answer: dict[str, Any] = {}

    def used() -> Usage:
        seconds = str(answer.get("seconds", ""))  # the provider has the last word on a video's length
        made = int(seconds) if seconds.isdecimal() and len(seconds) < 5 else units
        return media_usage(spec, made, made * TOKENS_PER_PICTURE, answer.get("usage"))

    try:
        async with budget_checks.reserve(context, used):
            began = asyncio.get_running_loop().time()
            try:
                answer = await endpoint.ask("POST", route, **body)
            finally:
                if endpoint.may_be_billed:
                    seconds = asyncio.get_running_loop().time() - began
                    await budget_checks.record(context, replace(used(), seconds=seconds))
    except budget_checks.BudgetExceededError:
        raise ToolError("Nothing was made, because a budget is spent.") from None
    return answer
