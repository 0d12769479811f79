"""The conversation feature: the basic commands, such as /new, /stop and /help."""

from agent_core.common.roles import Role
from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.conversation import commands, files_command

FEATURE = Feature(
    commands=[
        ChatCommand("new", commands.new, group_role=Role.member),
        ChatCommand("status", commands.status),
        ChatCommand("stop", commands.stop),
        ChatCommand("models", commands.models),
        ChatCommand("model", commands.model, "[NAME]", group_role=Role.member),
        ChatCommand("compact", commands.compact, group_role=Role.member),
        ChatCommand("files", files_command.files, "[NAME@VERSION]"),
        ChatCommand("whoami", commands.whoami),
        ChatCommand("help", commands.show_help),
    ],
)
