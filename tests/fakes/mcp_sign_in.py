"""An MCP server behind the SDK's own authorization server, bearer check and metadata."""

import itertools
import time
from urllib.parse import parse_qsl

from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    ProviderTokenVerifier,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.routes import build_resource_metadata_url
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import Request
from starlette.responses import Response

from tests.fakes.mcp_server import Remote


class Provider:
    """Its user agrees at once, unless `declines` is set. It takes each code and refresh token once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.life, self.declines = 3600, False
        self._numbers = itertools.count(1)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.declines:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = f"hush-code-{next(self._numbers)}"
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        number = next(self._numbers)
        access, refresh = f"hush-access-{number}", f"hush-refresh-{number}"
        fields = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=self.life, scope=" ".join(grant.scopes)
        )


class Guarded(Remote):
    """It takes only tokens that were issued for its own address. Its switches count from the next start."""

    def __init__(self, kind):
        super().__init__(kind)
        self.provider = Provider()
        self.scopes = ["read"]
        self.registers = self.checks_resource = True
        self.token_status = 0  # set one, and every token request gets it

    @property
    def issuer(self):
        return f"http://127.0.0.1:{self.port}"

    def _new_app(self):
        auth = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=self.checks_resource,
            required_scopes=self.scopes,
            client_registration_options=ClientRegistrationOptions(enabled=self.registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        verifier = ProviderTokenVerifier(self.provider)
        guarded = RequireAuthMiddleware(
            super()._serve, self.scopes, build_resource_metadata_url(auth.resource_server_url)
        )
        self._guarded_sse = AuthenticationMiddleware(guarded, BearerAuthBackend(verifier))
        return self.server.streamable_http_app(
            auth=auth, token_verifier=verifier, auth_server_provider=self.provider
        )

    async def _serve(self, scope, receive, send):
        if scope["path"] == "/token":
            body = await Request(scope, receive).body()
            self.token_forms.append(dict(parse_qsl(body.decode())))

            async def again():
                return {"type": "http.request", "body": body}

            await (Response(status_code=self.token_status) if self.token_status else self._app)(
                scope, again, send
            )
        elif scope["path"] in ("/sse", "/messages/"):
            await self._guarded_sse(scope, receive, send)
        elif scope["path"] == "/mcp":
            await super()._serve(scope, receive, send)
        else:
            await self._app(scope, receive, send)
