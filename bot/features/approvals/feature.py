"""The approvals feature: people approve or deny a tool call before it runs."""

from agent_core.features.approvals.service import ApprovalService
from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.approvals import commands, expiry

FEATURE = Feature(
    commands=[ChatCommand("approve", commands.decide, "[ID]"), ChatCommand("deny", commands.decide, "[ID]")],
    routes="bot.features.approvals.routes:ROUTES",
    tasks=[expiry.serve],
    parts=[ApprovalService],
)
