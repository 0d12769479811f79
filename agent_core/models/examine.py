"""Tries a model as the agent will use it, for `chital doctor` and `chital init`."""

from agent_core.models.chat import check_model
from agent_core.models.spec import ModelSpec


async def examine(spec: ModelSpec, prompt_tokens: int) -> list[str]:
    """Warnings, each with its remedy. Raises ModelError if the model cannot be reached."""
    await check_model(spec)
    if spec.context_window < 2 * prompt_tokens:
        return [f"The context window of {spec.name} is too small. Raise context_window."]
    return []
