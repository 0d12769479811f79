"""The `chital mcp login` and `logout` commands.

After a sign-in, the browser returns to a local port, or the person pastes the address that it ended on.
"""

import asyncio
import contextlib
import os
import secrets
import shutil
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from agent_core.common.data_folder import DataFolder
from agent_core.common.redaction import SecretRedactor
from agent_core.features.mcp import sign_in
from agent_core.features.mcp.checks import check_servers
from agent_core.features.mcp.errors import McpServerError
from agent_core.features.mcp.settings import McpSettings
from agent_core.settings.values import QUOTES, is_loopback
from bot.settings import Settings, SettingsError

MAX_WAIT_SECONDS = 900
DEFAULT_REDIRECT_URI = "http://127.0.0.1:0/{issuer_hash}/callback"
INSTRUCTIONS = """Open this address in a browser, and sign in:

{}

If the browser is on another machine, it ends on a page that does not load.
Copy that page's whole address, paste it here and press Enter."""
WRONG_PASTE_MESSAGE = (
    "That is not the address that this sign-in ended on. Paste all of it, with its code and state."
)
REMEDIES = {
    "insecure_server_url": "A sign-in needs an https:// address.",
    "resource_mismatch": "Check its url, or set oauth.resource.",
    "issuer_not_listed": "Check oauth.issuer.",
    "store_failed": "Run this as the bot's user. If the file is damaged, `chital mcp logout` deletes it.",
}


class McpAccount:
    """The team's account at one server. Its methods print their progress, and raise McpServerError."""

    def __init__(self, settings: Settings, name: str) -> None:
        servers = {spec.name: spec for spec in settings.sections[McpSettings].servers}
        if not (spec := servers.get(name)):
            known = ", ".join(servers) or "none"
            raise SettingsError(f"No MCP server of that name is on. Those under mcpServers are: {known}.")
        if not spec.sign_in:
            raise SettingsError(
                f"The MCP server {name} uses no sign-in. That is for a server with a url, no Authorization "
                "header and no oauth.token_url, whose oauth is not switched off."
            )
        self._settings, self._spec, self._sign_in = settings, spec, spec.sign_in
        self._secrets = set(settings.secrets)
        with self._translate_errors():
            self._auth = sign_in.user_auth(spec.url, spec.sign_in, self._secrets.add)

    async def log_in(self, scopes: Sequence[str]) -> None:
        session = secrets.token_hex(16)
        with self._translate_errors():
            DataFolder(self._settings.home).create()
            self._sign_in.folder.parent.parent.mkdir(mode=0o700, exist_ok=True)
            callback = _Callback()
            async with callback.listening(self._sign_in.redirect_uri or DEFAULT_REDIRECT_URI) as redirect_uri:
                request = await self._auth.start_authorization(
                    session_id=session, additional_scopes=scopes, redirect_uri=redirect_uri
                )
                print(INSTRUCTIONS.format(request.url), flush=True)
                address = await callback.receive(request.state)
            await self._auth.finish_authorization(address, session_id=session)
            self._sign_in.marker.touch(mode=0o600)
        print("Signed in.", flush=True)
        (passed, line), *_ = await check_servers(McpSettings(servers=(self._spec,)), self._secrets)
        if not passed:
            raise McpServerError(line)
        print(line)

    async def log_out(self) -> None:
        if not self._sign_in.folder.exists():
            print("Nobody is signed in.")
            return
        revoked = False
        with self._translate_errors():
            with contextlib.suppress(OAuthError):  # a damaged file has to go too
                await self._auth.get_tokens()
                revoked = await self._auth.delete_tokens()
            shutil.rmtree(self._sign_in.folder)
        print(
            "Signed out."
            if revoked
            else "Signed out. The provider did not revoke the tokens, so do it there."
        )

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except PreRegistrationRequiredError as error:
            problem = (
                f"{error.issuer} does not let clients register themselves. Register one there, "
                "and set oauth.issuer, oauth.client_id and oauth.redirect_uri. See docs/guides/mcp.md."
            )
        except OAuthError as error:
            problem = (
                f"{sign_in.describe_error(error)}. {REMEDIES.get(error.reason) or error.description or ''}"
            )
        except OSError as error:
            problem = f"{error.filename} cannot be used: {error.strerror}."
        except (McpServerError, ValueError) as error:
            problem = f"{error}."
        else:
            return
        problem = "".join(filter(str.isprintable, SecretRedactor(self._secrets).redact(problem)))
        raise McpServerError(f"The sign-in to {self._spec.name} failed: {problem.strip()}")


class _Callback:
    """Waits for the address that the provider sends the browser back to."""

    def __init__(self) -> None:
        self._state = ""
        self._addresses = asyncio.Queue[str]()

    @contextlib.asynccontextmanager
    async def listening(self, redirect_uri: str) -> AsyncIterator[str]:
        """Listen for the browser, and yield the redirect address with its port filled in.

        If the address is not on this machine, nothing listens and the result must be pasted.
        """
        parts = urlsplit(redirect_uri)
        if parts.scheme != "http" or not is_loopback(host := parts.hostname or "") or parts.port is None:
            yield redirect_uri
            return
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, parts.port), family=family)
        except OSError:
            raise McpServerError(
                f"the port {parts.port} cannot be opened. Free it, or change oauth.redirect_uri"
            ) from None
        runner = web.ServerRunner(web.Server(self._on_request, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield parts._replace(
                netloc=f"{parts.netloc.rpartition(':')[0]}:{listener.getsockname()[1]}"
            ).geturl()
        finally:
            await runner.cleanup()

    async def receive(self, state: str) -> str:
        self._state, loop = state, asyncio.get_running_loop()
        threading.Thread(
            target=_read_lines,
            args=[lambda line: loop.call_soon_threadsafe(self._on_paste, line)],
            daemon=True,
        ).start()
        try:
            return await asyncio.wait_for(self._addresses.get(), MAX_WAIT_SECONDS)
        except TimeoutError:
            raise McpServerError(f"nobody signed in within {MAX_WAIT_SECONDS // 60} minutes") from None

    async def _on_request(self, request: web.BaseRequest) -> web.Response:
        if self._accept_address(f"http://localhost{request.raw_path}"):  # only the path and the query count
            return web.Response(text="You can close this page. The terminal shows how the sign-in went.")
        return web.Response(status=404)

    def _on_paste(self, line: str) -> None:
        address = line.strip().strip(QUOTES + "<>")
        if address and not self._accept_address(
            address if "://" in address.partition("?")[0] else f"http://{address}"
        ):
            print(WRONG_PASTE_MESSAGE, flush=True)

    def _accept_address(self, address: str) -> bool:
        query = parse_qs(address.partition("?")[2].partition("#")[0])
        if is_ours := query.get("state") == [self._state] and ("code" in query or "error" in query):
            self._addresses.put_nowait(address)
        return is_ours


def _read_lines(on_line: Callable[[str], object]) -> None:
    """Read standard input. A thread that waits in `sys.stdin` would hold a lock that Python needs to exit."""
    with contextlib.suppress(OSError, RuntimeError), os.fdopen(0, "rb", buffering=0, closefd=False) as stdin:
        for line in stdin:
            on_line(line.decode(errors="replace"))
