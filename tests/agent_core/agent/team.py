"""Scripts for a model that plays the lead agent, its sub-agents and the summariser."""

import json

from tests.fakes.model import Reply, ToolCall
from tests.stage import last_said, results, script


def call(name, /, **arguments):
    return ToolCall(name, arguments)


def turn(*calls, text=""):
    return Reply(text, tool_calls=calls)


def task(name, *after, **more):
    """Its prompt is its id."""
    return call("task", **{"prompt": name, "id": name, "after": after, **more})


def is_sub_agent(request):
    return "You are a sub-agent" in request.text("system")


def is_summary(request):
    return request.text("system").startswith("Summarise")


def job_of(request):
    """The first line of a sub-agent's prompt."""
    lines = (line for line in request.text("user").splitlines() if not line.startswith("["))
    return next(lines) if is_sub_agent(request) else None


def team(lead, **sub_agents):
    """A sub-agent without steps of its own reports at once."""

    def respond(request):
        job = job_of(request)
        return script(*(sub_agents.get(job, [f"{job} is done"]) if job else lead))(request)

    return respond


def asked_by(stage, job):
    return [request for request in stage.model.requests if job_of(request) == job]


def reports(stage):
    """What the lead agent was last told of its tasks."""
    return [json.loads(result) for result in results(asked_by(stage, None)[-1])]


def configure(stage, config):
    (stage.folder / "config.yaml").write_text(json.dumps(config))


async def hello_works(stage, chat):
    stage.model.respond = lambda request: last_said(request).split()[-1]
    assert await stage.ask(chat, "hello") == "hello"
