"""The list of features. The application knows none of them in any other way."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from bot.common.commands import ChatCommand
from bot.feature import Feature

if TYPE_CHECKING:
    from agent_core.tools.toolset import Toolset
    from bot.api.routing import Route

# Each is a folder in bot/features. Tools and commands are offered in this order.
NAMES = (
    *("conversation", "memory", "schedules", "skills", "web", "media", "runbooks", "mcp"),
    *("approvals", "team", "alerts", "audit", "budgets"),
)
FEATURES: list[Feature] = [resolve_name(f"bot.features.{name}.feature:FEATURE") for name in NAMES]


def all_commands() -> dict[str, ChatCommand]:
    return {command.name: command for feature in FEATURES for command in feature.commands}


def all_toolsets() -> list[type["Toolset"]]:
    return [resolve_name(feature.toolset) for feature in FEATURES if feature.toolset]


def all_routes() -> list["Route"]:
    tables = [
        "bot.gateway.routes:ROUTES",
        "bot.compat.langgraph_routes:ROUTES",
        *(f.routes for f in FEATURES),
    ]
    return [route for table in tables if table for route in resolve_name(table)]
