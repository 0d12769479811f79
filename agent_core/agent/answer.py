"""Makes the model's last words fit to send: a file that it speaks of is attached, or said to be missing."""

import posixpath
import re
from urllib.parse import unquote

from agent_core.agent.context import RunContext
from agent_core.models.stream import Reply
from agent_core.runs.lifecycle import Ending
from agent_core.tools.delivery import MOST_FILES, hand_over
from agent_core.workspace import OUTPUTS, WORKING

_BLANKS = " \u2800"  # what prints and yet shows nothing
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_EXTENSION = r"\.[A-Za-z0-9]{1,16}"
# Only quotes can show that a space belongs to a name. Chinese runs on after a path without one.
_QUOTED_PATH = rf"(?<=[`\"<]){OUTPUTS}/[^\n`\"<>*]{{1,255}}{_EXTENSION}(?=[`\">])"
_BARE_PATH = rf"{OUTPUTS}/(?:(?!{OUTPUTS})[^\s`'\"*<>()\[\]|，。；：、（）]){{1,255}}{_EXTENSION}"
_OUTPUT_PATH = re.compile(f"{_QUOTED_PATH}|{_BARE_PATH}")


async def conclude(context: RunContext, reply: Reply) -> Ending:
    own, message = context.transcript.own, reply.message
    files = {_absolute(path): problem for said in own for path, problem in said.files.items()}
    sent = [path for path, problem in files.items() if not problem]
    if unsent := _named(message.text, sent):
        files |= (await hand_over(context, unsent[:MOST_FILES], len(own))).files

    delivered = {posixpath.basename(path) for path, problem in files.items() if not problem}
    notices = [
        context.say("file.missing", name=name, reason=problem)
        for path, problem in files.items()
        if (name := posixpath.basename(path)) not in delivered
    ]
    if context.blind:
        notices.append(context.say("model.blind"))
    if reply.cut_off:
        notices.append(context.say("model.cut_off"))

    tokens = (reply.input_tokens, reply.output_tokens)
    if any(char.isprintable() and char not in _BLANKS for char in message.text):
        return Ending("answered", _join(message.text, notices), message, tokens)
    if delivered:  # the file is the answer, with whatever the model said as it sent it
        caption = next(said.text for said in reversed(own) if said.role == "assistant")
        return Ending("answered", _join(caption, notices), tokens=tokens)
    return Ending("failed", _join(context.say("model.empty"), notices), tokens=tokens)


def _named(text: str, sent: list[str]) -> list[str]:
    """The output files that a text names outside its code blocks, but for those that are sent."""
    prose = _FENCED.sub("", text)
    for path in sorted(sent, key=len, reverse=True):  # the pattern could take a piece of one for a name
        prose = re.sub(rf"{re.escape(path)}(?!\.?[A-Za-z0-9])", " ", prose)
    named = dict.fromkeys(_absolute(unquote(path)) for path in _OUTPUT_PATH.findall(prose))
    return [path for path in named if path.startswith(f"{OUTPUTS}/") and path not in sent]


def _absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(WORKING, path))


def _join(text: str, notices: list[str]) -> str:
    return "\n\n".join([text, *notices]).strip("\n")
