"""How tokens are made and known again."""

import contextlib
import hashlib
import os
import secrets
import tempfile

from agent_core.common.data_folder import DataFolder

MAX_TOKENS_PER_ISSUER = 100  # of one issuer


def new_token() -> str:
    return f"chital_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    """No secret, so it may be typed in a chat. A token is random, so it needs no salt or stretching."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()[:40]


def load_or_create_owner_token(home: DataFolder) -> str:
    """The local owner's, made at first need. Of two processes that start together, one's is kept."""
    if not home.api_token.exists():
        with tempfile.NamedTemporaryFile("w", dir=home.root) as draft, contextlib.suppress(FileExistsError):
            print(new_token(), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, home.api_token)
    return home.api_token.read_text("utf-8-sig", "replace").strip()
