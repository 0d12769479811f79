"""A sub-agent is a child run: a fresh transcript, under its parent's lease, allowance and authority."""

import asyncio
import contextvars
import logging
from dataclasses import dataclass, field
from datetime import datetime

from agent_core.agent import named_files
from agent_core.common import log_context
from agent_core.common.messages import Message
from agent_core.common.workspace import USER_DATA_DIR, Workspace, WorkspaceError
from agent_core.db.database import StoreError, Transaction
from agent_core.runs import history, leases, runs, usage
from agent_core.runs.lifecycle import RunResult
from agent_core.runs.runs import Run
from agent_core.runs.transcript import Transcript
from agent_core.tools.run_context import RunContext

log = logging.getLogger(__name__)

MAX_REPORTED_FILES = 50

_STATUS = {"answered": "completed", "limited": "incomplete", "timed_out": "timed_out"}


@dataclass(frozen=True)
class SubagentReport:
    status: str  # completed, incomplete, timed_out, failed or skipped
    summary: str
    files: list[str] = field(default_factory=list)
    missing_files: list[str] = field(default_factory=list)  # named in the summary, but not there


async def delegate(parent: RunContext, position: int, kind: str, prompt: str) -> SubagentReport:
    """Start the sub-agent of this call, or resume it, or recall how it ended."""
    run, transcript = await parent.write(_open, parent, position, kind, prompt)
    outcome, summary = run.outcome, transcript.own[-1].text
    if outcome is None:
        context = RunContext(parent.services, parent.job, run, transcript, parent.job.profiles[kind])
        ending = await _work(context, parent.services.options.kinds[kind].max_minutes)
        await parent.write(_close, run, ending)
        outcome, summary = ending.outcome, ending.text
    named = named_files.find_in_text(summary, USER_DATA_DIR)[:MAX_REPORTED_FILES]
    files = await asyncio.to_thread(_existing, parent.workspace, named)
    return SubagentReport(
        _STATUS.get(outcome, "failed"), summary, files, [path for path in named if path not in files]
    )


async def _work(context: RunContext, minutes: float) -> RunResult:
    async def work() -> RunResult:
        log_context.run_id.set(context.job.claim.run.id)
        return await context.job.work(context)

    try:
        async with asyncio.timeout(minutes * 60):
            # In a context of its own, or LangGraph would take it for a part of the parent's graph.
            return await asyncio.create_task(work(), context=contextvars.Context())
    except TimeoutError:
        said = (message.text for message in reversed(context.transcript.own) if message.role == "assistant")
        return RunResult(
            "timed_out", f"Stopped after {minutes:g} minutes. {next(filter(None, said), '')}".strip()
        )
    except (leases.RunInterrupt, StoreError):
        raise
    except Exception as error:
        log.exception("The sub-agent of run %d failed", context.run.id)
        return RunResult(
            "failed", f"It failed unexpectedly ({type(error).__name__}), and may be partly done."
        )


def _open(
    tx: Transaction, parent: RunContext, position: int, kind: str, prompt: str
) -> tuple[Run, Transcript]:
    recalled = parent.transcript.recalled
    if (run := runs.child(tx, parent.run.id, position)) is None:
        run = runs.create_child(tx, parent.run, position, kind)
        now = datetime.fromtimestamp(tx.now, parent.services.timezone)
        heading = f"[The lead agent, {now:%A %Y-%m-%d %H:%M} {now.tzinfo}]"
        history.append(tx, run.id, Message("user", prompt, preface=heading, facts=sorted(recalled)))
    return run, Transcript(0, [], history.of_run(tx, run.id), history.load_compaction(tx, run.id), recalled)


def _close(tx: Transaction, run: Run, ending: RunResult) -> None:
    """Its last message is its report, so that a restart finds that and does not run it again."""
    history.append(tx, run.id, Message("assistant" if ending.outcome == "answered" else "note", ending.text))
    if ending.usage:
        usage.record(tx, run, ending.usage)
    runs.end(tx, run, ending.outcome, turn=None)


def _existing(workspace: Workspace, named: list[str]) -> list[str]:
    found = []
    for path in named:
        try:
            workspace.open(path, "rb").close()
        except WorkspaceError:
            continue
        found.append(path)
    return found
