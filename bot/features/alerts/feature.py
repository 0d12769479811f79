"""The alerts feature: monitoring systems post alerts to a hook, and the bot reports and investigates them."""

from agent_core.features.alerts import tables
from agent_core.features.alerts.callbacks import AlertCallbacks
from agent_core.features.alerts.settings import AlertHooks
from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.alerts import commands, notifier_task

FEATURE = Feature(
    tables=[tables.hooks, tables.alerts],
    settings=AlertHooks,
    commands=[ChatCommand("alerts", commands.show, "[ID]")],
    routes="bot.features.alerts.routes:ROUTES",
    tasks=[notifier_task.serve],
    parts=[AlertCallbacks],
)
