"""Makes the model's last words fit to send: a file that it speaks of is attached, or said to be missing."""

import posixpath
import re
from urllib.parse import unquote

from agent_core.agent.context import RunContext
from agent_core.models.stream import Reply
from agent_core.runs.lifecycle import Ending
from agent_core.tools.delivery import MOST_FILES, hand_over
from agent_core.workspace import OUTPUTS

_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_OUTPUT_PATH = re.compile(rf"{OUTPUTS}/[^\s`'\"*<>()\[\]]{{1,255}}\.[A-Za-z0-9]{{1,8}}")


async def conclude(context: RunContext, reply: Reply) -> Ending:
    own, message = context.transcript.own, reply.message
    files = {path: problem for said in own for path, problem in said.files.items()}
    named = map(unquote, _OUTPUT_PATH.findall(_FENCED.sub("", message.text)))
    if unsent := [path for path in dict.fromkeys(named) if path not in files]:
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
    if message.text.strip():
        return Ending("answered", _join(message.text, notices), message, tokens)
    if delivered:  # the file is the answer, with whatever the model said as it sent it
        caption = next(said.text for said in reversed(own) if said.role == "assistant")
        return Ending("answered", _join(caption, notices), tokens=tokens)
    return Ending("failed", _join(context.say("model.empty"), notices), tokens=tokens)


def _join(text: str, notices: list[str]) -> str:
    return "\n\n".join([text, *notices]).strip("\n")
