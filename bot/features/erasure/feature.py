"""The erasure feature: an admin erases all data of one person."""

from agent_core.common.roles import Role
from bot.common.commands import ChatCommand
from bot.feature import Feature
from bot.features.erasure import commands

FEATURE = Feature(commands=[ChatCommand("erase", commands.erase, "USER-ID", Role.admin)])
