"""A thread is a chat like any other."""

import asyncio

import aiohttp

from tests.fakes.model import Reply, ToolCall
from tests.gateway import shown
from tests.stage import last_said, results, script

OUT = "/mnt/user-data/outputs"


def delivering(content, name="report.html"):
    write = ToolCall("write_file", {"path": f"{OUT}/{name}", "content": content})
    return Reply(tool_calls=[write, ToolCall("present_files", {"filepaths": [f"{OUT}/{name}"]})])


async def test_an_upload_is_worked_on_and_each_version_of_the_result_is_kept(stage, api):
    plan = ToolCall("write_todos", {"todos": [{"content": "Read it", "status": "in_progress"}]})
    read = ToolCall("read_file", {"path": "/mnt/user-data/uploads/销售.csv"})
    stage.model.respond = script(plan, read, lambda request: delivering(results(request)[-1]), "Done.")
    thread = await api.thread()

    [upload] = (await api.upload(f"{thread}/uploads", {"../销售.csv": b"north,12"}))["files"]
    receipt = await api.post(f"{thread}/messages", {"text": "Report on this"})
    events = await api.follow(thread, receipt["cursor"])

    assert upload["virtual_path"] == "/mnt/user-data/uploads/销售.csv"
    assert upload["virtual_path"] in stage.model.requests[0].text("user")
    assert [event.data["todos"][0]["content"] for event in events if event.event == "plan"] == ["Read it"]
    assert events[-1].data == {"state": "idle"}
    file, answer = shown(events)
    assert (answer["text"], answer["run_id"]) == ("Done.", receipt["run_id"])
    assert b"north,12" in await api.get(file["files"][0]["url"])

    stage.model.respond = script(delivering("second"), "Changed.")
    await api.ask(thread, "Change it")
    versions = (await api.get(f"{thread}/deliverables"))["deliverables"]
    assert [version["version"] for version in versions] == [2, 1]
    assert b"north,12" in await api.get(versions[1]["url"])
    assert await api.get(f"{thread}/deliverables/report.html") == b"second"
    assert await api.get(f"{thread}/artifacts{OUT}/report.html") == b"second"
    assert [one["title"] for one in (await api.get("/api/threads"))["threads"]] == ["Report on this"]


async def test_commands_and_buttons_work_and_a_used_button_goes(stage, api):
    question = ToolCall("ask_clarification", {"question": "Which?", "options": ["North", "South"]})
    stage.model.respond = script(question, lambda request: f"So, {last_said(request).splitlines()[-1]}")
    thread = await api.thread()

    assert "admin" in (await api.ask(thread, "/whoami"))[0]["text"]
    [asked] = await api.ask(thread, "Chart a region")
    press = {"message_id": asked["id"], "action": asked["buttons"][1]["action"]}
    after = shown(await api.follow(thread, (await api.post(f"{thread}/clicks", press))["cursor"]))

    assert (after[0]["id"], after[0]["buttons"]) == (asked["id"], [])
    assert after[-1]["text"] == "So, South"
    assert (await api.post(f"{thread}/clicks", press, status=410))["error"] == "gone"


async def test_a_repeated_key_makes_one_run(stage, api):
    thread, key = await api.thread(), {"Idempotency-Key": "once"}

    receipts = await asyncio.gather(
        *(api.post(f"{thread}/messages", {"text": "hi"}, headers=key) for _ in "abc")
    )
    await api.follow(thread, receipts[0]["cursor"])
    late = await api.post(f"{thread}/messages", {"text": "hi"}, headers=key)

    assert {receipt["run_id"] for receipt in (*receipts, late)} == {1}
    assert len(stage.model.requests) == 1
    assert [message["text"] for message in shown(await api.follow(thread, late["cursor"]))] == ["ok"]
    await api.post(f"{thread}/messages", {"text": "something else"}, headers=key, status=409)


async def test_a_stream_resumes_after_any_event_and_a_socket_says_the_same(stage, api):
    stage.model.respond = script(delivering("x"), "Done.")
    thread = await api.thread()
    await api.ask(thread, "one")
    await api.ask(thread, "two")

    whole = await api.follow(thread, "0")
    for number, event in enumerate(whole[:-1], 1):
        rest = api.events(f"{thread}/events?until=idle&after=0", headers={"Last-Event-ID": event.id})
        assert [later async for later in rest] == whole[number:]

    link = await api.get("/api/link", params={"path": f"{thread}/socket?until=idle&after=0"})
    async with api.session.ws_connect(api.url + link["url"]) as socket:
        assert [frame.json() async for frame in socket] == [vars(event) for event in whole]
    assert socket.close_code == aiohttp.WSCloseCode.OK
    kinds = [event.event for event in whole]
    assert kinds[:9] == [
        "message",
        "queued",
        "started",
        "step",
        "step",
        "message",
        "ended",
        "message",
        "message",
    ]
