"""Implements `chital mcp`, which signs in to servers. A running bot notices the change."""

import os
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.errors import exit_on

if TYPE_CHECKING:
    from bot.features.mcp.login import McpAccount

cli = typer.Typer(help="Sign in to MCP servers, and out.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="The server's name under mcpServers.")]


@cli.command()
def login(
    name: Name,
    scope: Annotated[list[str] | None, typer.Option(help="Also ask for this scope. May be repeated.")] = None,
) -> None:
    """Sign in to a server with a browser, on this machine or on another."""
    _execute(name, lambda account: account.log_in(" ".join(scope or ()).split()))


@cli.command()
def logout(name: Name) -> None:
    """Delete a server's tokens, and ask its provider to revoke them."""
    _execute(name, lambda account: account.log_out())


def _execute(name: str, job: "Callable[[McpAccount], Coroutine[None, None, None]]") -> None:
    import asyncio

    from agent_core.features.mcp.errors import McpServerError
    from bot.app.settings import load_settings
    from bot.settings import SettingsError

    with exit_on(McpServerError, code=1), exit_on(SettingsError, code=2):
        settings = load_settings()
        os.environ.update(settings.network)  # before any HTTP library is imported

        from bot.features.mcp.login import McpAccount

        asyncio.run(job(McpAccount(settings, name)))
