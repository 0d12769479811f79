"""A command that people can type in chat."""

from bot.plugins import CommandContext, Role, SlashCommand


def words(context: CommandContext) -> str:
    return f"{context.speaker.name}, that is {len(context.argument.split())} words."


WORDS = SlashCommand(words, description="Count the words in a text", argument="TEXT", role=Role.viewer)
