"""Defines an HTTP route, and the request object that its handler receives."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from pydantic import BaseModel

from agent_core.common.roles import Role
from bot.api.credentials import Authenticator
from bot.monitoring.metrics import Metrics
from bot.threads.service import Caller, ThreadService

VIEWER, MEMBER, ADMIN = Role.viewer, Role.member, Role.admin
THREAD = "/api/threads/{thread_id}"
SSE, FILE, FORM = "text/event-stream", "*/*", "multipart/form-data"


@dataclass(frozen=True)
class ApiRequest:
    """Holds a request that has been authenticated and validated, and the services to answer it."""

    request: web.Request
    service: ThreadService
    credentials: Authenticator
    metrics: Metrics
    routes: Sequence["Route"]  # all that are served
    authenticated: Caller | None  # None on a route that asks for no role
    query: Any
    body: Any

    @property
    def caller(self) -> Caller:
        assert self.authenticated
        return self.authenticated

    @property
    def as_caller(self) -> tuple[ThreadService, Caller]:
        """Return the service and the caller, which most service functions take first."""
        return self.service, self.caller

    @property
    def in_thread(self) -> tuple[ThreadService, Caller, str]:
        """Return the service, the caller and the thread's id, which thread functions take first."""
        return self.service, self.caller, self["thread_id"]

    @property
    def id(self) -> int:
        return int(self["id"])

    def __getitem__(self, name: str) -> str:
        return self.request.match_info[name]


@dataclass(frozen=True)
class Route:
    """Declares one endpoint. The server and the OpenAPI document are both built from it."""

    method: str
    path: str  # `{id}` and `{version}` are numbers, and `{path}` may hold slashes
    role: Role | None  # the minimum role. With None, the route is public or its handler checks access
    summary: str
    handler: Callable[[ApiRequest], Awaitable[object]]  # returns a response, or what to send as JSON
    returns: Any  # a shape, or a media type
    query: type[BaseModel] | None = None
    body: type[BaseModel] | None = None
    takes: str = ""  # the media type of a body that the handler reads itself
    own_token: bool = False  # the handler checks a bearer token that is not one of the API's
    linkable: bool = False  # a signed link may replace the token, for browsers that cannot send a header
    idempotent: bool = False  # it honours the Idempotency-Key header
