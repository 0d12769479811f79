"""The audit feature: people look up who did what, and who approved it."""

from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.audit import commands

FEATURE = Feature(
    commands=[ChatCommand("audit", commands.show, "[all|ID]")],
    routes="bot.features.audit.routes:ROUTES",
)
