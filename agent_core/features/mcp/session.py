"""One session with an MCP server, from the handshake to its end. It translates the SDK's errors to ours."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from agent_core.features.mcp import sign_in, transports
from agent_core.features.mcp.errors import CallNotSentError, CallUnansweredError, McpServerError
from agent_core.features.mcp.server_spec import ServerSpec
from agent_core.features.mcp.tool_list import MAX_TOOLS

CLOSED_MESSAGE = "the connection closed"


class McpSession:
    def __init__(self, spec: ServerSpec, hide: Callable[[str], None]) -> None:
        self._spec = spec
        self._transport = (
            transports.StdioTransport(spec)
            if spec.transport == "stdio"
            else transports.HttpTransport(spec, hide, self.mark_lost)
        )
        self._client: Client
        self._listed: list[Any] = []
        self.lost = False
        self.needs_check = asyncio.Event()  # it was lost, a call failed, or its tools have changed

    @property
    def error_detail(self) -> str:
        """The last HTTP failure, or the end of the server's stderr. It is not redacted."""
        return self._transport.error_detail

    def mark_lost(self) -> None:
        self.lost = True
        self.needs_check.set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[list[Any]]:
        """Connect, and yield the tools as the server sent them. Any failure is raised as McpServerError."""
        _silence_libraries()
        try:
            async with (
                asyncio.timeout(self._spec.handshake_seconds) as deadline,
                contextlib.AsyncExitStack() as stack,
            ):
                self._client = await self._handshake(stack)
                tools = await self.list_tools()
                deadline.reschedule(None)
                yield tools
        except Exception as error:  # noqa: BLE001 (no server may bring the bot down)
            if isinstance(cause := _first_error(error), OAuthError):
                raise sign_in.to_call_error(self._spec, cause) from None
            raise McpServerError(self._explain(error)) from None
        finally:
            self.mark_lost()

    async def list_tools(self) -> list[Any]:
        self._listed, cursor = [], None
        if self._client.server_capabilities.tools is None:
            return []
        async with asyncio.timeout(self._spec.handshake_seconds):
            while cursor := (await self._client.list_tools(cursor=cursor)).next_cursor:
                if len(self._listed) > MAX_TOOLS:
                    break
        if len(self._listed) > MAX_TOOLS:
            raise McpServerError(f"it has over {MAX_TOOLS:,} tools. Switch some off at the server")
        return self._listed

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a tool, and return the result in its wire format."""
        try:
            async with asyncio.timeout(self._spec.call_seconds):
                result = await self._client.call_tool(tool, arguments)
        except TimeoutError:
            self.needs_check.set()
            raise CallUnansweredError(f"it did not answer within {self._spec.call_seconds:g} s") from None
        except OAuthError as error:  # there was no token, or the server rejected it
            self.needs_check.set()
            raise sign_in.to_call_error(self._spec, error) from None
        except SessionNotFoundError:
            self.mark_lost()
            raise CallNotSentError("it has forgotten the session") from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                self.mark_lost()
                raise CallNotSentError(self._explain(error)) from None
            self.needs_check.set()
            raise CallUnansweredError(CLOSED_MESSAGE) from None
        except MCPError as error:
            self.needs_check.set()  # some servers report a forgotten session in their own way
            status = self.error_detail if isinstance(self._transport, transports.HttpTransport) else ""
            problem = f"{error.message} ({status})" if status else error.message
            # A gateway that gives up on a call does not stop it.
            may_have_run = status.startswith("HTTP 5") or (
                error.code == types.INTERNAL_ERROR and not status.startswith("HTTP 4")
            )
            raise (CallUnansweredError if may_have_run else McpServerError)(problem) from None
        except (ValueError, RuntimeError):  # their text could quote part of a secret
            raise CallUnansweredError("its answer could not be read") from None
        return result.model_dump(by_alias=True, mode="json", exclude_none=True)

    async def _handshake(self, stack: contextlib.AsyncExitStack) -> Client:
        """Connect. Local servers get the old handshake first, since the newest one crashes older servers."""
        if self._spec.transport != "http":
            try:
                return await stack.enter_async_context(self._new_client("legacy"))
            except (MCPError, ExceptionGroup) as error:
                cause = _first_error(error)
                if not isinstance(cause, MCPError) or isinstance(cause, ConnectionClosedError):
                    raise
            self.lost = False
            self.needs_check.clear()
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> Client:
        return Client(
            self._streams(),
            mode=mode,
            client_info=types.Implementation(name="chital", version="1"),
            message_handler=self._on_notification,
            middleware=[self._collect_tools],
            validate_tool_results=False,  # a call that has run should not fail over the shape of its result
        )

    @contextlib.asynccontextmanager
    async def _streams(self) -> AsyncIterator[transports.Streams]:
        async with self._transport.open() as (reading, writing):
            yield _WatchedStream(reading, self.mark_lost), writing

    async def _on_notification(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.needs_check.set()

    async def _collect_tools(self, message: Any, call_next: Any) -> Any:
        """Keep the raw tool list, and pass the SDK only what it needs for headers.

        The SDK would reject the whole list because of one malformed tool.
        """
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(tools := result.get("tools"), list):
            return result
        self._listed += tools
        well_formed = []
        for tool in tools:
            match tool:
                case {"name": str(name), "inputSchema": {"properties": dict(properties)}}:
                    kept = {key: schema for key, schema in properties.items() if isinstance(schema, dict)}
                    well_formed.append({"name": name, "inputSchema": {"type": "object", "properties": kept}})
        return {**result, "tools": well_formed}

    def _explain(self, error: BaseException) -> str:
        """Describe an error. A library's own message is left out if it could quote an address or a header."""
        error = _first_error(error)
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        match error:
            case McpServerError() | MCPError() if not isinstance(error, ConnectionClosedError):
                return str(error)
            case ConnectionClosedError():
                return CLOSED_MESSAGE
            case TimeoutError():
                return f"it did not answer within {self._spec.handshake_seconds:g} s (session_init_timeout)"
            case httpx2.HTTPStatusError():
                return "it refused the connection"
            case httpx2.ConnectError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return "its certificate is not trusted. Name its authority's in SSL_CERT_FILE"
            case httpx2.TransportError():
                return f"it cannot be reached ({type(error).__name__}). Check its url, and any proxy"
        return f"it could not be used ({type(error).__name__}). Check that it is an MCP server of this type"


class _WatchedStream:
    """Reports when the server's stream ends, which the SDK would notice only at the next request."""

    def __init__(self, stream: Any, ended: Callable[[], None]) -> None:
        self._stream, self._ended = stream, ended

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended()
        await self._stream.aclose()


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _silence_libraries() -> None:
    """Turn off the libraries' logs, which hold addresses and truncated secrets that redaction would miss."""
    for name in ("mcp", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    for name in ("httpx2", "httpcore2"):
        logging.getLogger(name).setLevel(logging.WARNING)
