"""Who is calling. There is no cookie, so another site can make a browser send nothing that counts."""

import hmac
import math
import re
import time

from aiohttp import web

from agent_core.db.database import Transaction
from agent_core.identity import tokens
from bot.common import api_tokens
from bot.common.api_errors import ApiError
from bot.threads.service import Caller, ThreadService

SIGNED_LINK_SECONDS = 3600
MAX_REQUESTS_PER_SECOND = (
    100.0  # requests of one token, or from one address with tokens that have yet to work
)
MAX_BURST_REQUESTS = 1_000
MAX_TRACKED_SENDERS = 10_000
OWNER_TOKEN_ID = 0  # in place of a token's id

_PASS = re.compile(r"([0-9]{1,9})\.([0-9]{1,12})\.[0-9a-f]{64}")
_HOW = "Send `Authorization: Bearer TOKEN`. The owner's is CHITAL_API_TOKEN, or api-token in the data folder."


class Authenticator:
    def __init__(self, service: ThreadService) -> None:
        self._service, self._owner_token = service, service.settings.gateway.token
        self._full_at: dict[object, float] = {}  # when each sender will have its whole burst again
        self._proven: dict[str, int | None] = {}  # the id of each digest that has let somebody in

    async def identify(self, request: web.Request, *, linkable: bool) -> Caller:
        """A request is counted before it costs a look-up."""
        service = self._service
        if linkable and "pass" in request.query:
            self._count(token_id := self._signer(request))
            return await service.db.run(service.caller, token_id or None)
        if not (token := request_token(request)):
            raise ApiError("unauthorized", f"This needs a token. {_HOW}")
        if hmac.compare_digest(digest := api_tokens.digest(token), api_tokens.digest(self._owner_token)):
            self._count(OWNER_TOKEN_ID)
            return await service.db.run(service.caller)
        self._count(self._proven.get(digest, request.remote))
        caller = await service.db.run(self._bearer, digest)
        self._proven[digest] = caller.token_id
        return caller

    def sign(self, caller: Caller, path: str) -> str:
        """Good for that path alone, and no longer than the caller's token."""
        return self._pass(
            caller.token_id or OWNER_TOKEN_ID, math.ceil(time.time() + SIGNED_LINK_SECONDS), path
        )

    def _bearer(self, tx: Transaction, digest: str) -> Caller:
        if issued := tokens.find(tx, digest):
            return self._service.caller(tx, issued.id)
        raise ApiError("unauthorized", f"The token is wrong, or has been revoked. {_HOW}")

    def _signer(self, request: web.Request) -> int:
        if given := _PASS.fullmatch(request.query["pass"]):
            token_id, expiry = int(given[1]), int(given[2])
            if (
                hmac.compare_digest(given[0], self._pass(token_id, expiry, request.path))
                and expiry > time.time()
            ):
                return token_id
        raise ApiError("unauthorized", "The link is wrong, or has expired. Ask /api/link for a new one.")

    def _pass(self, token_id: int, expiry: int, path: str) -> str:
        signed = f"{token_id}.{expiry}.{path}".encode(errors="replace")
        return f"{token_id}.{expiry}.{hmac.new(self._owner_token.encode(), signed, 'sha256').hexdigest()}"

    def _count(self, sender: object) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.pop(sender, now), now)
        refused = full_at - now > (MAX_BURST_REQUESTS - 1) / MAX_REQUESTS_PER_SECOND
        self._full_at[sender] = full_at if refused else full_at + 1 / MAX_REQUESTS_PER_SECOND
        if len(self._full_at) > MAX_TRACKED_SENDERS:
            del self._full_at[next(iter(self._full_at))]
        if refused:
            raise ApiError(
                "too_many", f"That is over {MAX_REQUESTS_PER_SECOND:g} requests a second. Slow down."
            )


def request_token(request: web.Request) -> str:
    """LangGraph's clients send theirs as X-Api-Key."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return (token if scheme.lower() == "bearer" else request.headers.get("X-Api-Key", "")).strip()
