"""Defines the task tool, which gives work to sub-agents. One turn's tasks form a dependency graph."""

import contextlib
import graphlib
import hashlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import ConfigDict, Field

from agent_core.agent import subagents
from agent_core.common.events import Subtask
from agent_core.common.messages import Message
from agent_core.runs import leases
from agent_core.tools.run_context import RunContext
from agent_core.tools.tool import Tool, ToolError, ToolResult

MAX_TASKS_PER_TURN = 50
SUBAGENT_TYPE_ALIASES = {"bash": "code"}  # as skills written for DeerFlow call it


@dataclass(frozen=True)
class _TaskNode:
    position: int
    call_id: str
    name: str
    after: list[str]
    batch: int  # tasks start together unless a call that runs alone stands between them


class Task(Tool):
    """Give a large, self-contained job to a sub-agent, which sees only this prompt and the files.
    Tasks of one turn run side by side. Do small jobs yourself."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name = "task"
    lead_only = concurrent = True
    read_only = True  # the sub-agent's own calls go through the executor, with the same rights
    repeatable = True  # the sub-agent is resumed, not started again

    prompt: str = Field(min_length=1)
    description: str | None = Field(None, description="A few words for the user")
    subagent_type: str | None = None
    id: str | None = None
    after: list[str] | None = Field(None, description="Ids of this turn's tasks whose results it needs")

    def check(self, context: RunContext) -> None:
        if self._kind(context) not in context.shared.profiles:
            raise ToolError(f"subagent_type must be one of: {', '.join(context.shared.profiles)}.")
        if problem := _graph_problem(_nodes(context)):
            raise ToolError(
                f"{problem}. No task of this turn was started: fix that, and send them all again."
            )

    @contextlib.asynccontextmanager
    async def acquire_slot(self, context: RunContext, position: int) -> AsyncIterator[None]:
        await context.record_event(self._event(position, "waiting"))
        async with context.answered:
            await context.answered.wait_for(lambda: self._awaited_call_ids(context) <= context.parked)
        if self._awaited_call_ids(context):
            raise leases.AwaitsApproval
        async with context.shared.slots:
            yield

    async def run(self, context: RunContext, position: int) -> ToolResult:
        needed = {name: result for name, result in self._dependency_results(context).items() if result}
        if failed := [name for name, result in needed.items() if result.failed]:
            report = subagents.SubagentReport(
                "skipped", f"It needed {', '.join(failed)}, which did not complete."
            )
        else:
            await context.record_event(self._event(position, "running"))
            inputs = (f"The result of task {name}:\n{result.text}" for name, result in needed.items())
            report = await subagents.delegate(
                context, position, self._kind(context), "\n\n".join([self.prompt, *inputs])
            )
        await context.record_event(self._event(position, report.status))

        notices = [context.say("task.missing", task=self._label, path=path) for path in report.missing_files]
        if report.status != "completed":
            notices.insert(0, context.say(f"task.{report.status}", task=self._label))
        fields = {"status": report.status, "files": report.files, "missing_files": report.missing_files}
        text = json.dumps({**fields, "summary": report.summary}, ensure_ascii=False)
        # A retry clears the first attempt's notices. The id cannot identify a retry: each turn reuses ids.
        subject = self.description or hashlib.sha256(self.prompt.encode()).hexdigest()[:12]
        return ToolResult(text, failed=report.status != "completed", notices={subject: "\n".join(notices)})

    def _kind(self, context: RunContext) -> str:
        kind = (self.subagent_type or "general-purpose").strip().lower().replace("_", "-").replace(" ", "-")
        return kind if kind in context.shared.profiles else SUBAGENT_TYPE_ALIASES.get(kind, kind)

    @property
    def _label(self) -> str:
        return " ".join((self.description or self.id or self.prompt[:60]).split())

    def _event(self, position: int, state: str) -> Subtask:
        return Subtask(position, self.id or "", self._label, self.after or [], state)

    def _awaited_call_ids(self, context: RunContext) -> set[str]:
        """Return the ids of the calls that this task depends on and that have no result yet."""
        missing = {name for name, result in self._dependency_results(context).items() if result is None}
        return {node.call_id for node in _nodes(context) if node.name in missing} if missing else set()

    def _dependency_results(self, context: RunContext) -> dict[str, Message | None]:
        if not self.after:
            return {}
        results = context.transcript.last_turn()[1]
        return {node.name: results.get(node.call_id) for node in _nodes(context) if node.name in self.after}


def _nodes(context: RunContext) -> list[_TaskNode]:
    """List this turn's tasks without validation, so that the dependants of an invalid one are skipped."""
    nodes, batch = [], 0
    for position, call in context.transcript.last_turn()[0]:
        tool = context.profile.tools.get(call.name)
        batch += not (tool and tool.concurrent)
        if call.name == Task.name:
            arguments = json.loads(call.arguments)
            name, after = arguments.get("id"), arguments.get("after")
            after = list(map(str, after)) if isinstance(after, list) else []
            nodes.append(
                _TaskNode(
                    position, call.id, f"#{position}" if name in (None, "") else str(name), after, batch
                )
            )
    return nodes


def _graph_problem(nodes: list[_TaskNode]) -> str:
    if len(nodes) > MAX_TASKS_PER_TURN:
        return f"a turn may have {MAX_TASKS_PER_TURN} tasks at most"
    by_name = {node.name: node for node in nodes}
    for node in nodes:
        if by_name[node.name] is not node:
            return f"two tasks have the id {node.name}"
        for name in node.after:
            if name not in by_name:
                return f"`after` names {name}, which is not the id of a task in this turn"
            if by_name[name].batch > node.batch:
                return f"task {name} is needed by an earlier one, with another call between them"
    try:
        graphlib.TopologicalSorter({node.name: node.after for node in nodes}).prepare()
    except graphlib.CycleError as error:
        return f"`after` has a cycle: {' -> '.join(error.args[1])}"
    return ""
