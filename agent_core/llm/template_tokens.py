"""Finds what a chat template may leave in a reply: control tokens, and tool calls written as text."""

import re
from collections.abc import Collection
from dataclasses import dataclass

CONTROL_TOKEN = r"<[|｜][\w▁]{1,48}[|｜]>|<(?:start|end)_of_turn>"
# What opens a call in the templates of Qwen, Claude, Llama, DeepSeek, Kimi, GLM, MiniMax and Gemma.
CALL_TAG = (
    r"<(?:\w{1,16}:)?(?:tool_calls?>|tool_use>|function_calls?>|invoke name=|function=|function name=)"
    r"|<[|｜]{1,2}DSML[|｜]|<[|｜](?:tool[_▁]call[\w▁]{0,24}|python_tag)(?:[|｜]>|>)"
)

_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_TICKS = re.compile(r"`+")
_MARK = re.compile(
    rf"(?:{CALL_TAG}|\[TOOL_CALLS\]|\[TOOL_REQUEST\])"
    r"|(?:assistant)?(?:commentary|analysis) to=functions\."
    r'|(?:\[\s{0,16})?\{\s{0,16}(?:"type": ?"function",\s{0,16})?(?:"function": ?\{\s{0,16})?'
    r"[\"'](?:name|tool)[\"']: ?[\"'](?P<json>[\w-]{1,64})[\"'],\s{0,16}"
    r"[\"'](?:arguments|parameters|args|input)[\"']"
    r"|^(?P<listed>[a-z]{1,32}_\w{1,32}):\s{1,8}(?:- )?\S{1,300}\.\w{1,8}$",
    re.MULTILINE,
)
_ANY_CALL = re.compile(rf'{CALL_TAG}|\[TOOL_|\[ARGS]|"(?:arguments|parameters|args|input)\\*"\s{{0,16}}:')
_CALL_GOES_ON = re.compile(
    r"\s*(?:[{\[]|<(?!/))|\s*[\w.:-]+(?:[<{\[(\n]|\Z)|[\w\"'][^\n<>]{0,80}>\s*(?:[<{]|\Z)"
)
_TEXT = re.compile(r"""\"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'""", re.DOTALL)
_ONLY_A_CALL = re.compile(r"\[?\w{1,64}\((?:\w+ ?=|\{)[^()]*\)(?:,\s*\w{1,64}\([^()]*\))*\]?")


@dataclass
class CodeSpanTracker:
    """Follows Markdown as it is written, to know whether the next character is inside code."""

    line: str = ""  # the start of the unfinished line, and its last character
    fence: str = ""
    span: str = ""  # the backticks that opened inline code

    @property
    def is_open(self) -> bool:
        return bool(self.fence or self.span)

    def read(self, text: str) -> None:
        *lines, last = (self.line + text).split("\n")
        self.line = last[:80] + last[80:][-1:]
        for line in lines:
            if not self.fence and (fence := _FENCE.match(line[:200])):
                self.fence = fence[1]
            elif self.fence and line.strip().startswith(self.fence) and not line.strip().strip("`~"):
                self.fence = ""
        self.span = "" if lines else self.span
        for ticks in _TICKS.findall(text.rpartition("\n")[2]):
            self.span = "" if ticks == self.span else self.span or ticks


def find_call_start(text: str, tools: Collection[str] | None = None) -> int | None:
    """Return where a call written as text begins. One in code, a quotation or a sentence does not count.

    A template's own tag marks a call to any tool. Other forms count only for `tools`, if those are known.
    """
    opens_with_tool = text.lstrip("[ \n").partition("(")[0] in (tools or ())
    if opens_with_tool and _ONLY_A_CALL.fullmatch(_TEXT.sub("", text.strip())):
        return 0
    code, scanned, ends_in_markup = CodeSpanTracker(), 0, text.rstrip().endswith((">", "}", "]"))
    for mark in _MARK.finditer(text):
        code.read(text[scanned : mark.start()])
        scanned, name = mark.start(), mark["json"] or mark["listed"]
        if code.is_open or code.line.lstrip().startswith(">"):
            continue
        if name:
            is_call = (tools is None or name in tools) and not code.line.strip()
        else:
            goes_on = _CALL_GOES_ON.match(text, mark.end(), mark.end() + 200)
            is_call = bool(goes_on) and (ends_in_markup or not code.line.strip())
        if is_call:
            return mark.start()
    return None


def mentions_call(text: str) -> bool:
    """Return whether any part of the text looks like a call, even in code or inside a JSON string."""
    return bool(_ANY_CALL.search(text))


def strip_control_tokens(text: str) -> str:
    """Remove the control tokens that are outside code."""
    code, scanned = CodeSpanTracker(), 0

    def kept(token: re.Match[str]) -> str:
        nonlocal scanned
        code.read(text[scanned : token.start()])
        scanned = token.start()
        return token[0] if code.is_open else ""

    return re.sub(CONTROL_TOKEN, kept, text)
