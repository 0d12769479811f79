"""Makes the model's last words fit to send. What it names is attached, and what failed is said by us."""

import posixpath
from dataclasses import replace

from agent_core.agent import named_files
from agent_core.common.messages import Message
from agent_core.common.workspace import OUTPUTS, UPLOADS, USER_DATA
from agent_core.llm import template_tokens
from agent_core.llm.spec import Reply
from agent_core.runs.lifecycle import Ending
from agent_core.tools.builtin.present_files import MOST_FILES, hand_over
from agent_core.tools.run_context import RunContext

_BLANKS = " \u2800"  # what prints and yet shows nothing


async def conclude(context: RunContext, reply: Reply) -> Ending:
    own, message, files = context.transcript.own, reply.message, _files(context)
    call_at = template_tokens.call_start(message.text, context.profile.tools)
    # What follows a call goes with it, as it may claim the result.
    if (words := template_tokens.without_tokens(message.text[:call_at])) != message.text:
        message = replace(message, text=words.strip())
    sent = [path for path, problem in files.items() if not problem]
    unsent = named_files.named(message.text, OUTPUTS, sent) if context.is_lead else []
    if unsent:
        files |= (await hand_over(context, unsent[:MOST_FILES], len(own))).files
    remarks = notices(context, files)
    if len(unsent) > MOST_FILES:
        remarks.append(context.say("file.too_many", limit=MOST_FILES, count=len(unsent) - MOST_FILES))
    if reply.cut_off:
        remarks.append(context.say("model.cut_off"))
    elif reply.ending:
        remarks.append(context.say("model.ended_early", reason=reply.ending))
    if call_at is not None:
        remarks.append(context.say("model.wrote_call"))

    if any(char.isprintable() and char not in _BLANKS for char in message.text):
        return Ending("answered", _join(message.text, remarks), message, reply.usage)
    if not all(files.values()):  # the file is the answer, with whatever the model said as it sent it
        caption = next(said.text for said in reversed(own) if said.role == "assistant")
        return Ending("answered", _join(caption, remarks), usage=reply.usage)
    reason = context.say("model.empty") if call_at is None else ""
    return Ending("failed", _join(reason, remarks), usage=reply.usage)


def only_talks(context: RunContext, text: str) -> bool:
    """A small model may write a call out as text, or claim a result from a file that it never opened."""
    own, tools = context.transcript.own, context.profile.tools
    if template_tokens.call_start(text, tools) is not None:
        return True
    if len(own) > 1 or UPLOADS not in own[0].preface:
        return False
    invented = any(path not in own[0].preface for path in named_files.named(text, USER_DATA))
    unrun = "python" in tools and "```python" in text
    return invented or unrun or any(name in text for name in tools if "_" in name and name not in own[0].text)


def has_delivered(context: RunContext) -> bool:
    return not all(_files(context).values())


def notices(context: RunContext, files: dict[str, str] | None = None) -> list[str]:
    """What went wrong in the run and was not put right later, whatever the model says of it."""
    files = _files(context) if files is None else files
    delivered = {posixpath.basename(path) for path, problem in files.items() if not problem}
    found = _standing(context.transcript.own)
    for path, problem in files.items():
        if (name := posixpath.basename(path)) not in delivered:
            found.append(context.say("file.missing", name=name, reason=problem))
    return found + ([context.say("model.blind")] if context.blind else [])


def _standing(own: list[Message]) -> list[str]:
    """Only a later turn can put a thing right: calls of one turn with the same subject are different jobs."""
    latest: dict[str, list[str]] = {}
    turn: dict[str, list[str]] = {}
    for said in own:
        if said.role == "assistant":
            turn = {}
        for subject, text in said.notices.items():
            latest[subject] = turn.setdefault(subject, [])
            latest[subject].append(text)
    return [text for texts in latest.values() for text in texts if text]


def _files(context: RunContext) -> dict[str, str]:
    return {
        named_files.absolute(path): why for said in context.transcript.own for path, why in said.files.items()
    }


def _join(text: str, remarks: list[str]) -> str:
    return "\n\n".join([text, *remarks]).strip("\n")
