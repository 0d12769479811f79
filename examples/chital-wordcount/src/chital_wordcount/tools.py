"""A tool that the model can call."""

from collections import Counter

from bot.plugins import FunctionTool, PluginError, ToolContext


def count_words(context: ToolContext, path: str, top: int = 3) -> str:
    """Count the words in the first megabyte of a text file, and list the `top` most frequent ones."""
    with context.open(path) as file:
        words = file.read(1_000_000).decode(errors="replace").lower().split()
    if not words:
        raise PluginError(f"{path} has no words.")
    frequent = ", ".join(word for word, _ in Counter(words).most_common(top))
    return f"{len(words)} words. Most frequent: {frequent}."


COUNT_WORDS = FunctionTool(count_words, read_only=True)
