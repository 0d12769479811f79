"""Makes the model's last words fit to send. What it names is attached, and what failed is said by us."""

import posixpath

from agent_core.agent import paths
from agent_core.agent.context import RunContext
from agent_core.models.stream import Reply
from agent_core.runs.lifecycle import Ending
from agent_core.tools.delivery import MOST_FILES, hand_over
from agent_core.workspace import OUTPUTS

_BLANKS = " \u2800"  # what prints and yet shows nothing


async def conclude(context: RunContext, reply: Reply) -> Ending:
    own, message, files = context.transcript.own, reply.message, _files(context)
    sent = [path for path, problem in files.items() if not problem]
    if context.is_lead and (unsent := paths.named(message.text, OUTPUTS, sent)):
        files |= (await hand_over(context, unsent[:MOST_FILES], len(own))).files
    remarks = notices(context, files) + ([context.say("model.cut_off")] if reply.cut_off else [])

    if any(char.isprintable() and char not in _BLANKS for char in message.text):
        return Ending("answered", _join(message.text, remarks), message, reply.usage)
    if not all(files.values()):  # the file is the answer, with whatever the model said as it sent it
        caption = next(said.text for said in reversed(own) if said.role == "assistant")
        return Ending("answered", _join(caption, remarks), usage=reply.usage)
    return Ending("failed", _join(context.say("model.empty"), remarks), usage=reply.usage)


def has_delivered(context: RunContext) -> bool:
    return not all(_files(context).values())


def notices(context: RunContext, files: dict[str, str] | None = None) -> list[str]:
    """What went wrong in the run and was not put right later, whatever the model says of it."""
    files = _files(context) if files is None else files
    delivered = {posixpath.basename(path) for path, problem in files.items() if not problem}
    latest = {subject: text for said in context.transcript.own for subject, text in said.notices.items()}
    found = [text for text in latest.values() if text]
    for path, problem in files.items():
        if (name := posixpath.basename(path)) not in delivered:
            found.append(context.say("file.missing", name=name, reason=problem))
    return found + ([context.say("model.blind")] if context.blind else [])


def _files(context: RunContext) -> dict[str, str]:
    return {paths.absolute(path): why for said in context.transcript.own for path, why in said.files.items()}


def _join(text: str, remarks: list[str]) -> str:
    return "\n\n".join([text, *remarks]).strip("\n")
