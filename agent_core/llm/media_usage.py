"""Works out what a call to a model for images, video or transcription has used."""

from agent_core.llm.spec import ModelSpec, Usage


def media_usage(
    spec: ModelSpec, units: float, guess: int, counts: object = None, *, units_are_exact: bool = True
) -> Usage:
    """Price a call that made so many pictures or seconds of video, or heard so many minutes of speech.

    `counts` is the `usage` of the provider's answer. If it has no tokens, `guess` stands for the output.
    """
    counts = counts if isinstance(counts, dict) else {}
    read, written = _count(counts, "input_tokens"), _count(counts, "output_tokens")
    details = counts.get("input_tokens_details") or counts.get("input_token_details")  # images; speech
    text_read = min(_count(details, "text_tokens"), read)
    is_counted = bool(read or written)
    written, price = written if is_counted else guess, spec.media_pricing
    if not price:
        return Usage(spec.name, read, 0, written, None, "", not is_counted)
    cost = price.cost(units, text_read, read - text_read, written)
    is_exact = is_counted and (units_are_exact or not price.unit)
    return Usage(spec.name, read, 0, written, cost, price.currency, not is_exact)


def _count(counts: object, key: str) -> int:
    count = counts.get(key) if isinstance(counts, dict) else None
    return int(count) if isinstance(count, int | float) and 0 < count < 2**31 else 0
