"""The caller's own schedules. One is made by asking for it in a thread."""

from agent_core.db.database import Transaction
from agent_core.features.schedules import store
from agent_core.features.schedules.service import Book, Refused
from bot.api.routing import MEMBER, VIEWER, Route
from bot.common.api_errors import Refusal
from bot.features.schedules.inputs import ScheduleAction
from bot.features.schedules.shapes import Schedule, Schedules
from bot.threads import shapes, views
from bot.threads.service import Caller, Desk


async def listing(desk: Desk, caller: Caller) -> Schedules:
    return {"schedules": [_view(desk, row) for row in await desk.db.run(store.owned_by, caller.id)]}


async def act(desk: Desk, caller: Caller, schedule_id: int, action: str) -> shapes.Done:
    def work(tx: Transaction) -> str:
        book = Book(tx, caller.room.at(""), caller.speaker, desk.say, desk.settings.timezone)
        if all(schedule.id != schedule_id for schedule in book.visible()):
            raise Refusal("not_found", "You have no schedule with this id. List your schedules.")
        note = desk.audit if action == "pause" else desk.note_change
        note(tx, caller, f"{action} schedule", str(schedule_id))
        try:
            return book.act(action, schedule_id)
        except Refused as refusal:
            raise Refusal("conflict", str(refusal)) from None

    return {"success": True, "message": await desk.db.run(work)}


def _view(desk: Desk, schedule: store.Schedule) -> Schedule:
    address = schedule.address
    return {
        "id": schedule.id,
        "prompt": schedule.prompt,
        "cron": schedule.cron,
        "timezone": schedule.timezone or str(desk.settings.timezone),
        "state": schedule.state,
        "next_at": shapes.time_if(schedule.next_at),
        "chat": f"{address.platform}:{schedule.chat}",
        "thread_id": views.thread_id(address.platform, address.thread),
    }


# fmt: off
ROUTES = (
    Route("GET", "/api/schedules", VIEWER, "List your schedules",
          lambda c: listing(*c.by), Schedules),
    Route("POST", "/api/schedules/{id}", MEMBER, "Pause, resume, run or confirm a schedule",
          lambda c: act(*c.by, c.id, c.body.action), shapes.Done, body=ScheduleAction),
    Route("DELETE", "/api/schedules/{id}", MEMBER, "Delete a schedule",
          lambda c: act(*c.by, c.id, "delete"), shapes.Done),
)
# fmt: on
