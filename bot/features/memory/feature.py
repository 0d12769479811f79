"""The memory feature: the bot remembers facts across conversations."""

from agent_core.features.memory import facts, message_search, tables
from agent_core.features.memory.hooks import MemoryHooks
from agent_core.features.memory.recall import FactRecall
from agent_core.features.memory.settings import MemorySettings
from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.memory import commands

FEATURE = Feature(
    tables=[tables.facts, tables.forgotten],
    settings=MemorySettings,
    toolset="agent_core.features.memory.tools:MemoryToolset",
    commands=[
        ChatCommand("memory", commands.manage, "[PAGE|TEXT|export|on|off]"),
        ChatCommand("remember", commands.remember, "TEXT"),
        ChatCommand("forget", commands.forget, "ID|TEXT|all"),
    ],
    routes="bot.features.memory.routes:ROUTES",
    parts=[FactRecall, MemoryHooks],
    after_restore=[facts.index_all, message_search.index_all],
)
