"""Answers the API's requests for runs, usage and status.

An admin sees which tools other people ran in groups, but not the arguments or the results.
"""

import importlib.metadata
from collections.abc import Iterator
from datetime import datetime, time, timedelta

from agent_core.common import time_zones
from agent_core.common.events import Plan
from agent_core.common.roles import Role
from agent_core.db import channel_health
from agent_core.db.database import Transaction
from agent_core.policy import freeze
from agent_core.runs import activity, event_log, history, usage
from agent_core.tools.interfaces import Approver
from bot.common.api_errors import ApiError
from bot.threads import shapes, views
from bot.threads.service import Caller, ThreadService

MAX_SHOWN_CHARS = 2_000  # of a call's arguments, and of its result


async def runs(service: ThreadService, caller: Caller, limit: int, before: int | None = None) -> shapes.Runs:
    """Return a page of the runs that the caller may see, newest first."""
    found = await service.db.run(_visible_runs, caller, limit + 1, before)
    next_id = found[limit - 1].id if len(found) > limit else None
    return {"runs": [_run_view(caller, row) for row in found[:limit]], "next": next_id}


async def run(service: ThreadService, caller: Caller, run_id: int) -> shapes.RunDetail:
    """Return one run with its plan, its usage and its tool calls, including those of sub-agents."""

    def work(tx: Transaction) -> shapes.RunDetail:
        found = _visible_runs(tx, caller, 1, run_id + 1)
        if not found or found[0].id != run_id:
            raise ApiError("not_found", "There is no run with this id that you may see. List the runs.")
        view = _run_view(caller, found[0])
        agents: dict[int, str | None] = {run_id: None, **activity.children(tx, run_id)}
        calls = [
            call
            for agent_run_id, kind in agents.items()
            for call in _tool_calls(tx, agent_run_id, kind, mine=view["mine"])
        ]
        plans = [event.todos for event in event_log.progress_events(tx, run_id) if isinstance(event, Plan)]
        return {
            **view,
            "calls": sorted(calls, key=lambda call: call["started_at"]),
            "plan": plans[-1] if plans and view["mine"] else [],
            "usage": _sum_usage([usage.total(tx, run_id=run_id)]),
        }

    return await service.db.run(work)


async def usage_by_day(
    service: ThreadService, caller: Caller, days: int, *, everybody: bool = False
) -> shapes.Usage:
    """Return the tokens and cost of each recent day, in the caller's time zone."""
    if everybody and caller.role < Role.admin:
        raise ApiError("forbidden", "Only an admin can see everybody's usage. Leave `everybody` out.")
    zone = time_zones.get_or_default(caller.speaker.timezone, service.settings.timezone)
    dates = [datetime.now(zone).date() - timedelta(days=n) for n in reversed(range(days))]
    starts = [datetime.combine(date, time(), zone).timestamp() for date in dates]
    totals = await service.db.run(activity.usage_by_period, starts, None if everybody else caller.id)
    return {
        "days": [
            {"date": str(date), **_sum_usage([total])} for date, total in zip(dates, totals, strict=True)
        ],
        "total": _sum_usage(totals),
        "timezone": str(zone),
    }


async def status(service: ThreadService, caller: Caller) -> shapes.Status:
    """Return the health of the channels and the sandbox, and counts of the work in progress."""
    services, is_admin = service.services, caller.role >= Role.admin
    version = importlib.metadata.version("chital")

    def work(tx: Transaction) -> shapes.Status:
        channels: list[shapes.Channel] = [
            {
                "name": health.platform,
                "up": not health.problem,
                "problem": health.problem if is_admin else "",
                "since": shapes.time(health.since),
            }
            for health in channel_health.health(tx)
            if services.owner.sees_alive(health.owner)
        ]
        return {
            "version": version,
            "channels": channels,
            "sandbox": services.sandbox_name or None,
            "sandbox_problem": services.sandbox_problem if is_admin else "",
            "frozen": freeze.is_on(tx),
            "runs": activity.count_by_state(tx, None if is_admin else caller.id),
            "pending_approvals": services.parts[Approver].count_pending(tx, caller.speaker),
        }

    return await service.db.run(work)


def _visible_runs(
    tx: Transaction, caller: Caller, limit: int, before: int | None
) -> list[activity.RunSummary]:
    return activity.newest(tx, caller.id, groups_too=caller.role >= Role.admin, limit=limit, before=before)


def _run_view(caller: Caller, row: activity.RunSummary) -> shapes.Run:
    mine = row.person_id == caller.id
    return {
        "id": row.id,
        "kind": row.kind,
        "state": row.state,
        "outcome": row.outcome,
        "person": {"id": row.person_id, "name": row.name},
        "mine": mine,
        "chat": f"{row.platform}:{row.chat}",
        "thread_id": views.thread_id(row.platform, row.thread),
        "text": row.text if mine else None,
        "tokens": int(row.tokens or 0),
        "created_at": shapes.time(row.created_at),
        "started_at": shapes.optional_time(row.started_at),
        "ended_at": shapes.optional_time(row.ended_at),
    }


def _tool_calls(tx: Transaction, run_id: int, agent: str | None, *, mine: bool) -> Iterator[shapes.Call]:
    messages, timings = history.of_run(tx, run_id), activity.timings(tx, run_id)
    times = activity.message_times(tx, run_id)
    for turn, message in enumerate(messages):
        answers = {result.call_id: result for result in messages[turn + 1 : turn + 1 + len(message.calls)]}
        for position, call in enumerate(message.calls, turn + 1):
            result, timing = answers.get(call.id), timings.get(position)
            if timing:
                outcome = "unfinished" if result is None else "failed" if result.failed else "done"
            else:
                outcome = "refused" if result else "not_started"
                timing = activity.CallTiming(times[turn], None)
            yield {
                "tool": call.name,
                "agent": agent,
                "run_id": run_id,
                "outcome": outcome,
                "arguments": call.arguments[:MAX_SHOWN_CHARS] if mine else None,
                "result": result.text[:MAX_SHOWN_CHARS] if mine and result else None,
                "started_at": shapes.time(timing.started_at),
                "finished_at": shapes.optional_time(timing.finished_at),
            }


def _sum_usage(totals: list[usage.UsageTotal]) -> shapes.Spent:
    currencies = {currency for total in totals for currency in total.costs}
    return {
        "calls": sum(total.calls for total in totals),
        "input_tokens": sum(total.input_tokens for total in totals),
        "cached_tokens": sum(total.cached_tokens for total in totals),
        "output_tokens": sum(total.output_tokens for total in totals),
        "costs": {name: sum(total.costs.get(name, 0) for total in totals) for name in sorted(currencies)},
        "unpriced_calls": sum(total.unpriced_calls for total in totals),
    }
