"""Removes thinking and chat template tokens from a model's answer while it streams."""

import re
from collections.abc import Callable

from agent_core.llm import template_tokens

_TAG = re.compile(
    r"(?i:<(/?)(?:\w{1,16}:)?(think(?:ing|_never_used_\w{1,40})?|thought|reasoning)>)"
    rf"|(?P<call>{template_tokens.CALL_TAG})|{template_tokens.CONTROL_TOKEN}"
)
_UNFINISHED_TAG = re.compile(r"</?[\w:|｜▁]{0,80}(?: n?a?m?e?)?\Z", re.ASCII)
_CALL_OPENINGS = ('{"name"', "{'name'", '[{"name"', "[TOOL_")  # without white space


class AnswerFilter:
    """Passes the answer in a stream of text to `on_text`, without the thinking.

    A block is thinking if it opens the reply, or starts a line outside code and is closed later.
    A chat template may write the opening tag itself. Then only the closing tag shows that what came
    before was thinking, and `on_text` is told to start again. `muted` holds the text back until then.

    Control tokens outside code are dropped. From the start of what may be a call written as text, all is
    kept for the agent to judge, and `on_text` gets it only at the end, if it proves to be no call.
    """

    def __init__(self, on_text: Callable[[str, bool], None], muted: bool = False) -> None:
        self.began_thinking = False  # without an opening tag
        self._on_text, self._muted = on_text, muted
        self._parts: list[str] = []
        self._sent = self._scanned = 0  # how many of those went to `on_text`, and were searched for fences
        self._code = template_tokens.CodeSpanTracker()
        self._call_at: int | None = None  # the place in `_parts` where a call may begin
        self._held = ""  # may turn out to be the start of a tag
        self._block: list[str] | None = None
        self._seen_tag = False

    def feed(self, text: str) -> None:
        """Take the next piece of the stream."""
        is_streaming = self._sent and self._block is None and self._call_at is None
        if is_streaming and not self._held and "<" not in text:  # nearly every token
            if text:
                self._parts.append(text)
                self._sent += 1
                self._on_text(text, False)
            return
        if self._held or "<" in text:
            text, self._held = self._held + text, ""
            if unfinished := _UNFINISHED_TAG.search(text, max(0, len(text) - 82)):
                text, self._held = text[: unfinished.start()], unfinished[0]
            start = 0
            for tag in _TAG.finditer(text):
                self._add(text[start : tag.start()])
                (self._take_tag if tag[2] else self._take_token)(tag)
                start = tag.end()
            text = text[start:]
        self._add(text)
        if not self._muted:
            self._send()

    def finish(self) -> str:
        """Send any text that was held back, and return the whole answer."""
        self._add(self._held)
        if self._block and self._parts:  # in mid-answer, and never closed: it was prose after all
            self._parts += self._block
        answer = "".join(self._parts)
        is_call = self._call_at is not None and template_tokens.find_call_start(answer) is not None
        self._send_until((self._call_at or 0) if is_call else len(self._parts))
        return answer

    def _add(self, text: str) -> None:
        if self._block is not None:
            self._block.append(text)
        elif text := text if self._parts else text.lstrip():
            self._parts.append(text)

    def _send(self) -> None:
        if not self._sent and self._call_at is None:
            start = "".join("".join(self._parts)[:80].split())
            if start.startswith(_CALL_OPENINGS):
                self._call_at = 0
            elif any(opening.startswith(start) for opening in _CALL_OPENINGS):
                return
        self._send_until(len(self._parts) if self._call_at is None else self._call_at)

    def _send_until(self, end: int) -> None:
        if self._sent < end:
            self._on_text("".join(self._parts[self._sent : end]), not self._sent)
            self._sent = end

    def _take_token(self, token: re.Match[str]) -> None:
        if self._block is not None or self._scan().is_open or self._call_at is not None:
            self._add(token[0])
        elif token["call"]:
            self._call_at = len(self._parts)
            self._add(token[0])

    def _take_tag(self, tag: re.Match[str]) -> None:
        closing, name = tag[1], tag[2].lower()
        if self._block is not None:
            if closing:
                self._block = None
            else:
                self._block.append(tag[0])
        elif not self._parts:
            self._block = None if closing else [tag[0]]
        elif not name.startswith("think") or self._scan().fence:
            self._add(tag[0])
        elif not closing and not self._code.line:
            self._block = [tag[0]]
        elif closing and not self._seen_tag and (self._code.line[-1:] in ".!?。！？" or "_" in name):
            self._parts, self._sent, self._scanned = [], 0, 0
            self._code, self._call_at = template_tokens.CodeSpanTracker(), None
            self.began_thinking = True
        else:
            self._add(tag[0])
        self._seen_tag, self._muted = True, False

    def _scan(self) -> template_tokens.CodeSpanTracker:
        self._code.read("".join(self._parts[self._scanned :]))
        self._scanned = len(self._parts)
        return self._code
