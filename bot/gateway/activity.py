"""Runs, usage and health. An admin sees that others ran tools in groups, but not with what."""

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
from bot.common.api_errors import Refusal
from bot.threads import shapes, views
from bot.threads.service import Caller, Desk

SHOWN_CHARS = 2_000  # of a call's arguments, and of its result


async def runs(desk: Desk, caller: Caller, limit: int, before: int | None = None) -> shapes.Runs:
    found = await desk.db.run(_visible, caller, limit + 1, before)
    following = found[limit - 1].id if len(found) > limit else None
    return {"runs": [_view(caller, row) for row in found[:limit]], "next": following}


async def run(desk: Desk, caller: Caller, run_id: int) -> shapes.RunDetail:
    def work(tx: Transaction) -> shapes.RunDetail:
        found = _visible(tx, caller, 1, run_id + 1)
        if not found or found[0].id != run_id:
            raise Refusal("not_found", "There is no run with this id that you may see. List the runs.")
        view = _view(caller, found[0])
        agents: dict[int, str | None] = {run_id: None, **activity.children(tx, run_id)}
        calls = [call for one, kind in agents.items() for call in _calls(tx, one, kind, mine=view["mine"])]
        plans = [event.todos for event in event_log.standing(tx, run_id) if isinstance(event, Plan)]
        return {
            **view,
            "calls": sorted(calls, key=lambda call: call["started_at"]),
            "plan": plans[-1] if plans and view["mine"] else [],
            "usage": _spent([usage.total(tx, run_id=run_id)]),
        }

    return await desk.db.run(work)


async def spending(desk: Desk, caller: Caller, days: int, *, everybody: bool = False) -> shapes.Usage:
    if everybody and caller.role < Role.admin:
        raise Refusal("forbidden", "Only an admin can see everybody's usage. Leave `everybody` out.")
    zone = time_zones.stored(caller.speaker.timezone, desk.settings.timezone)
    dates = [datetime.now(zone).date() - timedelta(days=n) for n in reversed(range(days))]
    starts = [datetime.combine(date, time(), zone).timestamp() for date in dates]
    totals = await desk.db.run(activity.spent_by_period, starts, None if everybody else caller.id)
    return {
        "days": [{"date": str(date), **_spent([total])} for date, total in zip(dates, totals, strict=True)],
        "total": _spent(totals),
        "timezone": str(zone),
    }


async def status(desk: Desk, caller: Caller) -> shapes.Status:
    services, is_admin = desk.services, caller.role >= Role.admin
    version = importlib.metadata.version("chital")

    def work(tx: Transaction) -> shapes.Status:
        channels: list[shapes.Channel] = [
            {
                "name": link.platform,
                "up": not link.problem,
                "problem": link.problem if is_admin else "",
                "since": shapes.time(link.since),
            }
            for link in channel_health.health(tx)
            if services.owner.sees_alive(link.owner)
        ]
        return {
            "version": version,
            "channels": channels,
            "sandbox": services.sandbox_name or None,
            "sandbox_problem": services.sandbox_problem if is_admin else "",
            "frozen": freeze.is_on(tx),
            "runs": activity.states(tx, None if is_admin else caller.id),
            "pending_approvals": services.parts[Approver].count_pending(tx, caller.speaker),
        }

    return await desk.db.run(work)


def _visible(tx: Transaction, caller: Caller, limit: int, before: int | None) -> list[activity.Summary]:
    return activity.newest(tx, caller.id, groups_too=caller.role >= Role.admin, limit=limit, before=before)


def _view(caller: Caller, row: activity.Summary) -> shapes.Run:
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
        "started_at": shapes.time_if(row.started_at),
        "ended_at": shapes.time_if(row.ended_at),
    }


def _calls(tx: Transaction, run_id: int, agent: str | None, *, mine: bool) -> Iterator[shapes.Call]:
    said, timings = history.of_run(tx, run_id), activity.timings(tx, run_id)
    times = activity.said_at(tx, run_id)
    for turn, message in enumerate(said):
        answers = {result.call_id: result for result in said[turn + 1 : turn + 1 + len(message.calls)]}
        for position, call in enumerate(message.calls, turn + 1):
            result, timing = answers.get(call.id), timings.get(position)
            if timing:
                outcome = "unfinished" if result is None else "failed" if result.failed else "done"
            else:
                outcome, timing = "refused" if result else "not_started", activity.Timing(times[turn], None)
            yield {
                "tool": call.name,
                "agent": agent,
                "run_id": run_id,
                "outcome": outcome,
                "arguments": call.arguments[:SHOWN_CHARS] if mine else None,
                "result": result.text[:SHOWN_CHARS] if mine and result else None,
                "started_at": shapes.time(timing.started_at),
                "finished_at": shapes.time_if(timing.finished_at),
            }


def _spent(totals: list[usage.Total]) -> shapes.Spent:
    currencies = {currency for total in totals for currency in total.costs}
    return {
        "calls": sum(total.calls for total in totals),
        "input_tokens": sum(total.input_tokens for total in totals),
        "cached_tokens": sum(total.cached_tokens for total in totals),
        "output_tokens": sum(total.output_tokens for total in totals),
        "costs": {name: sum(total.costs.get(name, 0) for total in totals) for name in sorted(currencies)},
        "unpriced_calls": sum(total.unpriced_calls for total in totals),
    }
