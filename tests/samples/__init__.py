"""Backups that each release made of a little of everything. Later versions must be able to use them."""

from pathlib import Path

from tests.fakes.model import ToolCall
from tests.fakes.telegram_records import File
from tests.gateway import Api
from tests.staff import quiet, says
from tests.stage import ADMIN, ANA, BEN, GROUP, script

FOLDER = Path(__file__).parent
REPORT = "/mnt/user-data/outputs/report.md"
TEAM = {
    "runbooks": {"restart": {"command": ["true"], "approvals": 1}},
    "hooks": {"alerts": {"token": "made-up-hook-token-123", "chat": f"telegram:{GROUP}"}},
}


async def a_little_of_everything(stage):
    """On a bot that is running."""

    async def have(chat, text, *steps, **how):
        stage.model.respond = script(*steps, "done")
        await stage.ask(chat, text, **how)

    await stage.ask(ANA, "/timezone Asia/Shanghai")
    await stage.ask(ANA, "/remember 周五检查支付服务的告警")
    await stage.ask(ANA, "/remember The locker code is 4417")
    await stage.ask(ANA, "/remember A passing thought")
    await stage.ask(ANA, "/forget 3")
    await stage.ask(ADMIN, f"/role {BEN} operator")
    await have(
        ANA,
        "Write a report on the walrus project",
        ToolCall("write_todos", {"todos": [{"content": "Write it", "status": "in_progress"}]}),
        ToolCall("write_file", {"path": REPORT, "content": "# 海象\n"}),
        ToolCall("present_files", {"filepaths": [REPORT]}),
        file=File("销售.csv", b"a,b\n1,2\n", mime_type="text/csv"),
    )
    await have(
        ANA, "Every day", ToolCall("schedule", {"action": "add", "prompt": "sum up", "cron": "0 9 * * *"})
    )
    await have(
        BEN, "Book a room", ToolCall("ask_clarification", {"question": "When?", "options": ["Mon", "Tue"]})
    )
    delegate = script(ToolCall("task", {"prompt": "Count the herons"}), "done")
    stage.model.respond = lambda request: "seven" if "herons" in request.text("user") else delegate(request)
    await stage.ask(GROUP, "@chital_bot look into it", user=BEN)
    stage.model.respond = script("ok")


async def the_work_of_a_team(stage):
    """After that, on a bot with the configuration TEAM."""
    await says(stage, ANA, "/run restart", GROUP)
    await says(stage, BEN, "/approve 1", GROUP)
    await says(stage, ADMIN, "/freeze on")
    await says(stage, ADMIN, "/freeze off")
    async with Api.of(stage) as api:
        await api.using(TEAM["hooks"]["alerts"]["token"]).post("/hooks/alerts", {"title": "The disk is full"})
        await stage.until(lambda: stage.rows("SELECT 1 FROM runs WHERE kind = 'alert'"))
        await api.issue("viewer")
        thread = await api.thread()
        await api.upload(f"{thread}/uploads", {"notes.txt": b"puffins"})
        await api.ask(thread, "From the browser")
    await quiet(stage)
