"""The route that searches the audit trail."""

from dataclasses import replace

from agent_core.common.roles import Role
from agent_core.features.audit import search
from agent_core.features.audit.search import Entry, Filter, Reader, Who
from bot.api.routing import VIEWER, Call, Route
from bot.features.audit import routes
from bot.features.audit.inputs import Trail
from bot.features.audit.shapes import Audit, AuditRow
from bot.threads import shapes
from bot.threads.service import Caller, Desk


async def trail(desk: Desk, caller: Caller, wanted: Filter, limit: int, before: int | None) -> Audit:
    reader = Reader(caller.id, admin=caller.role >= Role.admin)
    found: list[Entry] = []
    # A rare filter reads the whole trail. A stretch at a time, so that chats are served in between.
    for stretch in await desk.db.read(search.stretches, before):
        within = replace(wanted, ids=stretch)
        found += await desk.db.read(search.read, reader, within, limit=limit + 1 - len(found))
        if len(found) > limit:
            break
    following = found[limit - 1].id if len(found) > limit else None
    return {"audit": [_audited(caller, entry) for entry in found[:limit]], "next": following}


def _audited(caller: Caller, entry: Entry) -> AuditRow:
    def person(who: Who) -> shapes.Person:
        return {"id": who.id, "name": who.name}

    is_call = entry.run_id is not None or entry.action == "/run"
    return {
        "id": entry.id,
        "at": shapes.time(entry.at),
        "person": person(entry.person),
        "chat": entry.room,
        "run_id": entry.run_id,
        "action": entry.action,
        "arguments": None if is_call and entry.person.id != caller.id else entry.arguments,
        "approvers": [person(who) for who in entry.approvers],
        "denied_by": person(entry.denied_by) if entry.denied_by else None,
        "outcome": entry.outcome,
    }


async def _trail(call: Call) -> Audit:
    query = call.query
    since, until = (moment and moment.timestamp() for moment in (query.since, query.until))
    wanted = Filter(since, until, query.person, query.chat, query.tool, query.outcome)
    return await routes.trail(*call.by, wanted, query.limit, query.before)


# fmt: off
ROUTES = (
    Route("GET", "/api/audit", VIEWER, "The audit trail, the newest first",
          _trail, Audit, query=Trail),
)
# fmt: on
