"""LangGraph's own client, and the routes that DeerFlow's scripts call."""

import pytest
from langgraph_sdk import get_client

from bot.compat import langgraph_state
from tests.fakes.model import Reply, ToolCall
from tests.gateway import Api
from tests.staff import rules
from tests.stage import script

ANSWER = "Here it is:\n\n```python\nprint(1)\n```\n\n" + "And so on. " * 20 + "\n"
WRITE = ToolCall("write_file", {"path": "/mnt/user-data/outputs/a.txt", "content": "made"})


@pytest.fixture
async def client(stage):
    rules(stage, {"tool": "str_replace", "approvals": 0})
    await stage.start(CHITAL_SANDBOX="none")
    api = Api.of(stage)
    async with get_client(url=f"{api.url}/api/langgraph", api_key=api.token) as client:
        yield client


async def run(client, thread_id, text):
    parts = client.runs.stream(
        thread_id,
        "lead_agent",
        input={"messages": [{"type": "human", "content": [{"type": "text", "text": text}]}]},
        stream_mode=["values", "messages-tuple", "custom"],
        stream_subgraphs=True,
        config={"recursion_limit": 1000},
        context={"thinking_enabled": True, "is_plan_mode": False, "thread_id": thread_id},
    )
    return [part async for part in parts]


def last(parts, event="values"):
    return [part.data for part in parts if part.event == event][-1]


async def test_the_sdk_creates_a_thread_streams_a_run_and_reads_its_history(stage, client):
    present = ToolCall("present_files", {"filepaths": [WRITE.arguments["path"]]})
    slow = Reply(ANSWER, chunk_chars=40, chunk_delay=0.03)
    stage.model.respond = script(Reply("On it.", [WRITE, present]), slow)
    thread_id = (await client.threads.create(metadata={"app": "test"}))["thread_id"]
    await client.threads.create()

    parts = await run(client, thread_id, "Make a file")

    assert (parts[0].event, parts[-1].event) == ("metadata", "end")
    values, pieces = last(parts), {}
    for chunk, _ in (part.data for part in parts if part.event == "messages"):
        pieces[chunk["id"]] = pieces.get(chunk["id"], "") + chunk["content"]
    assert [message["type"] for message in values["messages"]] == ["human", "ai", "tool", "tool", "ai"]
    assert pieces == {message["id"]: message["content"] for message in values["messages"][1:]}
    assert values["messages"][-1]["content"].strip() == ANSWER.strip()
    assert values["messages"][1]["tool_calls"][1]["args"] == present.arguments
    assert values["artifacts"] == [WRITE.arguments["path"]]
    assert parts[-1].data["usage"]["total_tokens"] > 0

    [state] = await client.threads.get_history(thread_id)
    assert state["values"] == values == (await client.threads.get_state(thread_id))["values"]
    [found] = await client.threads.search(metadata={"app": "test"}, sort_by="updated_at", sort_order="desc")
    assert (found["thread_id"], found["values"]["title"]) == (thread_id, "Make a file")


async def test_a_command_a_question_sub_agents_and_a_failure_each_end_in_words(stage, client):
    thread_id = (await client.threads.create())["thread_id"]
    assert "admin" in last(await run(client, thread_id, "/whoami"))["messages"][-1]["content"]

    task = ToolCall("task", {"prompt": "Look", "id": "a"})
    question = ToolCall("ask_clarification", {"question": "Which?", "options": ["A"]})
    lead = script(task, question)
    stage.model.respond = lambda request: "Seen." if "lead agent," in request.text("user") else lead(request)
    parts = await run(client, thread_id, "Choose")
    asked = last(parts)["messages"][-1]
    assert (asked["name"], asked["content"]) == ("ask_clarification", "Which?\n- A")
    tasks = [part.data["type"] for part in parts if part.event == "custom"]
    assert tasks == ["task_started", "task_running", "task_completed"]

    stage.model.respond = lambda request: Reply("Incorrect API key", status=401)
    assert "rejected our key" in last(await run(client, thread_id, "Again"), "error")["message"]


async def test_a_run_that_waits_for_approval_says_how_to_go_on(stage, client):
    change = {"path": WRITE.arguments["path"], "old_str": "made", "new_str": "changed"}
    stage.model.respond = script(WRITE, ToolCall("str_replace", change), "Changed.")
    thread_id = (await client.threads.create())["thread_id"]

    waiting = last(await run(client, thread_id, "Change it"))

    assert "/approve 1" in waiting["messages"][-1]["content"]
    assert "changed" in waiting["__interrupt__"][0]["value"]
    assert (await client.threads.get(thread_id))["status"] == "interrupted"
    go_on = {"messages": [{"role": "user", "content": "/approve 1"}]}
    done = await client.runs.wait(thread_id, "lead_agent", input=go_on)
    assert done["messages"][-1]["content"].startswith("Changed.")
    assert "__interrupt__" not in done


async def test_a_search_heeds_each_of_its_filters(stage, client):
    stage.model.respond = script(ToolCall("str_replace", {"path": "a", "old_str": "a", "new_str": "b"}))
    for name in "abc":
        await client.threads.create(thread_id=name)
    await run(client, "b", "Change it")

    async def found(**how):
        threads = await client.threads.search(sort_by="thread_id", sort_order="asc", **how)
        return "".join(thread["thread_id"] for thread in threads)

    assert await found(ids=["c", "a", "z"]) == await found(status="idle") == "ac"
    assert await found(values={"title": "Change it"}) == await found(status="interrupted") == "b"
    assert await found(status="idle", offset=1, limit=1) == "c"
    assert await found(values={"other": 1}) == ""


async def test_a_run_takes_its_model_from_the_context_or_else_the_config(stage):
    models = [
        {"name": name, "model": f"{name}-1", "base_url": stage.model.base_url, "display_name": name.upper()}
        for name in "ab"
    ]
    rules(stage, models=models)
    stage.model.respond = lambda request: request.body["model"]
    await stage.start(CHITAL_SANDBOX="none")
    async with Api.of(stage) as api:
        thread = await api.thread()
        body = {"input": {"messages": [{"content": "Hi"}]}, "config": {"configurable": {"model_name": "a"}}}

        for context, model in (({}, "a-1"), ({"model_name": "b"}, "b-1")):
            values = await api.post(f"{thread}/runs/wait", body | {"context": context})
            assert values["messages"][-1]["content"] == model
        assert [model["display_name"] for model in (await api.get("/api/models"))["models"]][-2:] == [
            "A",
            "B",
        ]


async def test_a_stream_reads_each_message_of_a_long_run_once(stage, client, monkeypatch):
    steps = (ToolCall("write_file", {"path": f"{number}.txt", "content": "a"}) for number in range(10))
    stage.model.respond = script(*steps, "Done.")
    read, unseen = [], langgraph_state._Turn._unseen

    async def counted(*args):
        read.extend(said := await unseen(*args))
        return said

    monkeypatch.setattr(langgraph_state._Turn, "_unseen", counted)
    parts = await run(client, (await client.threads.create())["thread_id"], "Go")

    assert sum(message.role != "note" for message in read) == len(last(parts)["messages"]) == 22
