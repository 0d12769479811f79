"""Creates API tokens, and hashes them for storage."""

import contextlib
import hashlib
import os
import secrets
import tempfile

from agent_core.common.data_folder import DataFolder

MAX_TOKENS_PER_ISSUER = 100


def new_token() -> str:
    return f"chital_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    """Return a token's hash, which is not secret and may be typed in a chat.

    A token is random, so it needs no salt or stretching.
    """
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()[:40]


def load_or_create_owner_token(home: DataFolder) -> str:
    """Return the local owner's token, and create it on first use. If two processes race, the first wins."""
    if not home.api_token.exists():
        with tempfile.NamedTemporaryFile("w", dir=home.root) as draft, contextlib.suppress(FileExistsError):
            print(new_token(), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, home.api_token)
    return home.api_token.read_text("utf-8-sig", "replace").strip()
