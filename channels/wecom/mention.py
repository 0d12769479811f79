"""Removes the bot's own mention from a WeCom group message.

A mention is only "@" and a name in the text. The name may hold spaces, and WeCom never tells the bot its
own. To take out too much, or somebody else's mention, could leave a command that nobody gave.
"""

import re

MAX_NAME_CHARS = 64

_ADDRESS = re.compile(r"(?<=\w)@[\w-]+\.\w", re.ASCII)
# Some clients put U+2005 after a name, and others a plain space.
_ANY_NAME = re.compile(rf"@[^@\n]{{1,{MAX_NAME_CHARS}}}?\u2005|@\S+")


def without_mention(text: str, name: str) -> str:
    """Remove the bot's mention, unless it is in doubt. `name` is the bot's name, if it is configured."""
    text, words = text.strip(), name.removeprefix("@").split()
    spelled = r"\s+".join(map(re.escape, words))
    own = re.search(rf"@{spelled}(?:\s+|$)", text, re.IGNORECASE) if words else None
    # Every group message that arrives mentions the bot, so a lone mention is the bot's.
    if not own and _ADDRESS.sub("", text).count("@") == 1:
        own = _ANY_NAME.match(text)
    return (text[: own.start()] + text[own.end() :]).strip() if own else text
