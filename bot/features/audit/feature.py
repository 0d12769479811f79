"""What the audit feature adds to the bot."""

from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.audit import commands

FEATURE = Feature(
    commands=[
        ChatCommand("audit", commands.show, "[all|ID]"),
    ],
    routes="bot.features.audit.routes:ROUTES",
)
