"""Takes the bot's own mention out of a group message.

A mention is only "@" and a name in the text. The name may hold spaces, and WeCom never tells the bot its
own. But every group message that arrives mentions the bot, so one with a single "@" starts on its name.
"""

import re
from collections.abc import Collection
from itertools import takewhile

LONGEST_NAME = 64
_END_OF_NAME = "\u2005"  # some clients put this after a name, and others a plain space


class Mention:
    def __init__(self) -> None:
        self._opening: list[str] = []  # the words that all such messages have shared
        self._name: list[str] = []  # those of them that are known to be the name

    def remove(self, text: str, commands: Collection[str]) -> str:
        text = text.strip()
        if text.startswith("@") and text.count("@") == 1:
            self._learn(text[:LONGEST_NAME].partition("\n")[0], commands)
        known = r"\s+".join(map(re.escape, self._name))
        own = re.search(rf"{known}(?:\s+|$)", text) if known else None
        own = own or re.match(rf"@[^@\n]{{1,{LONGEST_NAME}}}?{_END_OF_NAME}|@\S+", text)
        return (text[: own.start()] + text[own.end() :]).strip() if own else text

    def _learn(self, line: str, commands: Collection[str]) -> None:
        head, ended, _ = line.partition(_END_OF_NAME)
        words = head.split()
        pairs = zip(words, self._opening, strict=False)
        shared = [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        self._opening = shared or words
        if not self._name or self._name != shared[: len(self._name)]:
            self._name = words[:1]
        if ended:
            self._name = words
        # What stands before a command is the name, unless it may as well be "@Bot explain /new".
        command = next((n for n, word in enumerate(words) if word[0] == "/" and word[1:] in commands), 0)
        if command and (command <= len(shared) or (not shared and _is_titled(words[1:command]))):
            self._name = words[:command]


def _is_titled(words: list[str]) -> bool:
    return all(word[0].isupper() or word[0].isdigit() for word in words)
