"""Transcribes a voice note within the budgets, and charges the run that it belongs to."""

from functools import partial
from pathlib import Path

from agent_core.common.imports import import_in_thread
from agent_core.db.database import Transaction
from agent_core.llm.spec import ModelError, ModelSpec
from agent_core.runs import inbox, runs
from agent_core.runs.runs import Run
from agent_core.tools.interfaces import Spending
from bot.common.services import AppServices


async def transcribe_note(
    services: AppServices, fetch: inbox.PendingFetch, model: ModelSpec, audio: Path, name: str
) -> str:
    """Return the words of a voice note. Raises ModelError with the reason for the chat."""
    await import_in_thread("openai")  # it takes most of a second
    from agent_core.agent import budget_checks
    from agent_core.llm.model_facts import with_media_price
    from agent_core.llm.transcription import transcribe

    model = await with_media_price(model)
    currency = model.media_pricing.currency if model.media_pricing else None
    if problem := budget_checks.missing_price(services, currency, "CHITAL_TRANSCRIPTION_PRICE"):
        raise ModelError("refused", problem)
    payer = await services.db.run_with_retry(_find_payer, services.parts[Spending], fetch)
    if isinstance(payer, str):
        raise ModelError("refused", payer)
    text = await transcribe(model, audio, name or "voice.ogg", partial(budget_checks.charge, services, payer))
    return services.secrets.redact(text)


def _find_payer(tx: Transaction, spending: Spending, fetch: inbox.PendingFetch) -> Run | str:
    """Return the run that pays for the note, or the reason why it may not."""
    if (run_id := inbox.run_of(tx, fetch)) is None:
        return "its request was stopped"
    run = runs.get(tx, run_id)
    return "\n\n".join(spending.stop(tx, run, budget) for budget in spending.check(tx, run)) or run
