"""Formats a quoted message for the model."""

import json

from channels.messages import Quote

MAX_QUOTE_CHARS = 8_000


def format_quote(quote: Quote) -> str:
    text = quote.text if len(quote.text) <= MAX_QUOTE_CHARS else f"{quote.text[:MAX_QUOTE_CHARS]} [cut]"
    lines = [*text.splitlines(), *(f"(file: {' '.join(name.split())})" for name in quote.file_names)]
    author = json.dumps(quote.author, ensure_ascii=False) if quote.author else "an earlier message"
    return "\n".join([f"[Quoting {author}:]", *(f"> {line}" for line in lines)])
