"""Makes the model's last words fit to send. What it names is attached, and what failed is said by us."""

import posixpath
from dataclasses import replace

from agent_core.agent import named_files
from agent_core.common.messages import Message
from agent_core.common.workspace import OUTPUTS_DIR, UPLOADS_DIR, USER_DATA_DIR
from agent_core.llm import template_tokens
from agent_core.llm.spec import ModelReply
from agent_core.runs.lifecycle import RunResult
from agent_core.tools.builtin.present_files import MAX_FILES_PER_CALL, send_files
from agent_core.tools.run_context import RunContext

_BLANKS = " \u2800"  # what prints and yet shows nothing


async def build_result(context: RunContext, reply: ModelReply) -> RunResult:
    own, message, files = context.transcript.own, reply.message, _files(context)
    call_at = template_tokens.find_call_start(message.text, context.profile.tools)
    # What follows a call goes with it, as it may claim the result.
    if (words := template_tokens.strip_control_tokens(message.text[:call_at])) != message.text:
        message = replace(message, text=words.strip())
    sent = [path for path, problem in files.items() if not problem]
    unsent = named_files.find_in_text(message.text, OUTPUTS_DIR, sent) if context.is_lead else []
    if unsent:
        files |= (await send_files(context, unsent[:MAX_FILES_PER_CALL], len(own))).files
    remarks = failure_notices(context, files)
    if len(unsent) > MAX_FILES_PER_CALL:
        remarks.append(
            context.say("file.too_many", limit=MAX_FILES_PER_CALL, count=len(unsent) - MAX_FILES_PER_CALL)
        )
    if reply.cut_off:
        remarks.append(context.say("model.cut_off"))
    elif reply.ending:
        remarks.append(context.say("model.ended_early", reason=reply.ending))
    if call_at is not None:
        remarks.append(context.say("model.wrote_call"))

    if any(char.isprintable() and char not in _BLANKS for char in message.text):
        return RunResult("answered", _join(message.text, remarks), message, reply.usage)
    if not all(files.values()):  # the file is the answer, with whatever the model said as it sent it
        caption = next(said.text for said in reversed(own) if said.role == "assistant")
        return RunResult("answered", _join(caption, remarks), usage=reply.usage)
    reason = context.say("model.empty") if call_at is None else ""
    return RunResult("failed", _join(reason, remarks), usage=reply.usage)


def only_describes_calls(context: RunContext, text: str) -> bool:
    """A small model may write a call out as text, or claim a result from a file that it never opened."""
    own, tools = context.transcript.own, context.profile.tools
    if template_tokens.find_call_start(text, tools) is not None:
        return True
    if len(own) > 1 or UPLOADS_DIR not in own[0].preface:
        return False
    invented = any(path not in own[0].preface for path in named_files.find_in_text(text, USER_DATA_DIR))
    unrun = "python" in tools and "```python" in text
    return invented or unrun or any(name in text for name in tools if "_" in name and name not in own[0].text)


def has_sent_files(context: RunContext) -> bool:
    return not all(_files(context).values())


def failure_notices(context: RunContext, files: dict[str, str] | None = None) -> list[str]:
    """What went wrong in the run and was not put right later, whatever the model says of it."""
    files = _files(context) if files is None else files
    delivered = {posixpath.basename(path) for path, problem in files.items() if not problem}
    found = _standing(context.transcript.own)
    for path, problem in files.items():
        if (name := posixpath.basename(path)) not in delivered:
            found.append(context.say("file.missing", name=name, reason=problem))
    return found + ([context.say("model.blind")] if context.images_refused else [])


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
