"""Keeps the thinking that some models write between tags out of their answer, as it streams."""

import re
from collections.abc import Callable

_TAG = re.compile(r"<(/?)(?:\w{1,16}:)?(think(?:ing|_never_used_\w{1,40})?|thought|reasoning)>", re.I)
_UNFINISHED_TAG = re.compile(r"</?[\w:]{0,80}\Z", re.ASCII)
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")


class Speech:
    """A block is thinking if it opens the reply, or starts a line outside code and is closed later.

    A chat template may write the opening tag itself. Then only the closing tag shows that what came
    before was thinking, and `on_text` is told to start again. `muted` holds the text back until then.
    """

    def __init__(self, on_text: Callable[[str, bool], None], muted: bool = False) -> None:
        self.began_thinking = False  # without an opening tag
        self._on_text, self._muted = on_text, muted
        self._said: list[str] = []
        self._told = self._scanned = 0  # how many of those went to `on_text`, and were searched for fences
        self._line = self._fence = ""
        self._held = ""  # may turn out to be the start of a tag
        self._block: list[str] | None = None
        self._seen_tag = False

    def feed(self, text: str) -> None:
        if self._told and self._block is None and not self._held and "<" not in text:  # nearly every token
            if text:
                self._said.append(text)
                self._told += 1
                self._on_text(text, False)
            return
        if self._held or "<" in text:
            text, self._held = self._held + text, ""
            if unfinished := _UNFINISHED_TAG.search(text, max(0, len(text) - 82)):
                text, self._held = text[: unfinished.start()], unfinished[0]
            start = 0
            for tag in _TAG.finditer(text):
                self._add(text[start : tag.start()])
                self._take_tag(tag)
                start = tag.end()
            text = text[start:]
        self._add(text)
        if not self._muted:
            self._tell()

    def finish(self) -> str:
        self._add(self._held)
        if self._block and self._said:  # in mid-answer, and never closed: it was prose after all
            self._said += self._block
        self._tell()
        return "".join(self._said)

    def _add(self, text: str) -> None:
        if self._block is not None:
            self._block.append(text)
        elif text := text if self._said else text.lstrip():
            self._said.append(text)

    def _tell(self) -> None:
        if self._told < len(self._said):
            self._on_text("".join(self._said[self._told :]), not self._told)
            self._told = len(self._said)

    def _take_tag(self, tag: re.Match[str]) -> None:
        closing, name = tag[1], tag[2].lower()
        if self._block is not None:
            if closing:
                self._block = None
            else:
                self._block.append(tag[0])
        elif not self._said:
            self._block = None if closing else [tag[0]]
        elif not name.startswith("think") or self._in_code():
            self._add(tag[0])
        elif not closing and not self._line:
            self._block = [tag[0]]
        elif closing and not self._seen_tag and (self._line[-1:] in ".!?。！？" or "_" in name):
            self._said, self._line, self._told, self._scanned = [], "", 0, 0
            self.began_thinking = True
        else:
            self._add(tag[0])
        self._seen_tag, self._muted = True, False

    def _in_code(self) -> bool:
        *lines, last = (self._line + "".join(self._said[self._scanned :])).split("\n")
        self._line, self._scanned = last[:80] + last[80:][-1:], len(self._said)
        for line in lines:
            if not self._fence and (fence := _FENCE.match(line[:200])):
                self._fence = fence[1]
            elif self._fence and line.strip().startswith(self._fence) and not line.strip().strip("`~"):
                self._fence = ""
        return bool(self._fence)
