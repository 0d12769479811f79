"""The route that searches the audit trail."""

from dataclasses import replace

from agent_core.common.roles import Role
from agent_core.features.audit import search
from agent_core.features.audit.search import AuditActor, AuditEntry, AuditFilter, AuditViewer
from bot.api.routing import VIEWER, ApiRequest, Route
from bot.features.audit import routes
from bot.features.audit.inputs import Trail
from bot.features.audit.shapes import Audit, AuditRow
from bot.threads import shapes
from bot.threads.service import Caller, ThreadService


async def audit_trail(
    service: ThreadService, caller: Caller, wanted: AuditFilter, limit: int, before: int | None
) -> Audit:
    reader = AuditViewer(caller.id, admin=caller.role >= Role.admin)
    found: list[AuditEntry] = []
    # A rare filter reads the whole trail. A stretch at a time, so that chats are served in between.
    for stretch in await service.db.read(search.id_ranges, before):
        within = replace(wanted, ids=stretch)
        found += await service.db.read(search.read, reader, within, limit=limit + 1 - len(found))
        if len(found) > limit:
            break
    following = found[limit - 1].id if len(found) > limit else None
    return {"audit": [_audited(caller, entry) for entry in found[:limit]], "next": following}


def _audited(caller: Caller, entry: AuditEntry) -> AuditRow:
    def person(who: AuditActor) -> shapes.Person:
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


async def _trail(call: ApiRequest) -> Audit:
    query = call.query
    since, until = (moment and moment.timestamp() for moment in (query.since, query.until))
    wanted = AuditFilter(since, until, query.person, query.chat, query.tool, query.outcome)
    return await routes.audit_trail(*call.by, wanted, query.limit, query.before)


# fmt: off
ROUTES = (
    Route("GET", "/api/audit", VIEWER, "The audit trail, the newest first",
          _trail, Audit, query=Trail),
)
# fmt: on
