"""Signatures and encrypted content that any fake model can check without remembering them."""

import base64
import hmac

KEY = b"only the fake model knows this"


def seal(text: str, *bound_to: str) -> str:
    """A token that carries the text, and opens only for the same ``bound_to``."""
    mark = hmac.digest(KEY, ascii((text, bound_to)).encode(), "sha256")
    return base64.b64encode(mark + text.encode()).decode()


def unseal(token: str, *bound_to: str) -> str | None:
    """The text of a token, or None if it was altered or made for something else."""
    try:
        text = base64.b64decode(token)[32:].decode()
    except (ValueError, TypeError):
        return None
    return text if seal(text, *bound_to) == token else None
