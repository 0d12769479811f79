"""Every route. This table alone decides what is served, who may call it, and what the document says."""

from dataclasses import replace

from aiohttp import web
from typing_extensions import TypedDict
from yarl import URL

from agent_core.common.roles import Role
from agent_core.policy import audit
from agent_core.runs.approvals import Verdict
from bot.api import inputs
from bot.api.routing import Call, Route
from bot.common.api_errors import Refusal
from bot.compat import langgraph_state
from bot.features.alerts import routes as alert_routes
from bot.features.approvals import routes as approval_routes
from bot.features.memory import routes as memory_routes
from bot.features.schedules import routes as schedule_routes
from bot.features.skills import routes as skill_routes
from bot.features.team import routes as team_routes
from bot.gateway import activity, file_transfer, markdown_tree, openapi, streams
from bot.monitoring import probes
from bot.threads import chats, files, shapes

VIEWER, MEMBER, ADMIN = Role.viewer, Role.member, Role.admin
THREAD = "/api/threads/{thread_id}"
SSE, FILE, FORM = "text/event-stream", "*/*", "multipart/form-data"

_VERDICTS: dict[str, Verdict] = {"approve": "once", "approve_server": "server", "deny": "deny"}


class Link(TypedDict):
    url: str


async def _health(_: Call) -> dict[str, str]:
    return {"status": "healthy"}


async def _metrics(call: Call) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=await call.metrics.scrape(), headers=headers)


async def _document(_: Call) -> object:
    return openapi.document(ROUTES)


async def _link(call: Call) -> Link:
    if not call.query.path.startswith("/api/"):
        raise Refusal("invalid", "`path` must be a file's `url`, or the path of a thread's events or socket.")
    url = URL(call.query.path)
    return {"url": str(url.update_query({"pass": call.credentials.sign(call.caller, url.path)}))}


async def _create(call: Call) -> shapes.Thread:
    body, exist_ok = call.body, call.body.if_exists == "do_nothing"
    return await chats.create(
        *call.by, body.thread_id, title=body.title, labels=body.metadata, exist_ok=exist_ok
    )


async def _search(call: Call) -> list[shapes.Thread]:
    body = call.body
    order, rising = body.sort_by.replace("thread_id", "name"), body.sort_order == "asc"
    page = slice(body.offset, body.offset + body.limit)
    return await chats.search(*call.by, body.matches, body.status, page, order=order, rising=rising)


async def _history(call: Call) -> list[shapes.GraphState]:
    return [await langgraph_state.state(*call.in_thread)]


async def _trail(call: Call) -> shapes.Audit:
    query = call.query
    since, until = (moment and moment.timestamp() for moment in (query.since, query.until))
    wanted = audit.Filter(since, until, query.person, query.chat, query.tool, query.outcome)
    return await activity.trail(*call.by, wanted, query.limit, query.before)


# fmt: off
_OPEN = (
    Route("GET", "/health", None, "Whether the process is up", _health, dict[str, str]),
    Route("GET", "/health/ready", None, "Whether it could store a message now",
          lambda c: probes.readiness(c.desk.db), dict[str, str]),
    Route("GET", "/", None, "The console, which starts at its sign-in page", file_transfer.console, "text/html"),
    Route("GET", "/console/{path}", None, "The console's own files", file_transfer.console, FILE),
    Route("GET", "/signin/claim", None, "A token that an admin can make theirs from chat",
          lambda c: team_routes.claim(), shapes.Claim),
    Route("POST", "/hooks/{name}", None, "Take alerts from a monitoring system",
          alert_routes.receive, alert_routes.Stored, takes="application/json", own_token=True),
)

_ACCESS = (
    Route("GET", "/api/openapi.json", VIEWER, "This document", _document, dict[str, object]),
    Route("GET", "/api/me", VIEWER, "Who this token acts as", lambda c: team_routes.me(*c.by), shapes.Me),
    Route("GET", "/api/link", VIEWER, "A link to a file or a stream that needs no header, for an hour",
          _link, Link, query=inputs.Linking),
    Route("GET", "/api/tokens", ADMIN, "List issued tokens", lambda c: team_routes.listing(c.desk), shapes.Tokens),
    Route("POST", "/api/tokens", ADMIN, "Issue a token that acts as you",
          lambda c: team_routes.issue(*c.by, c.body.name, Role[c.body.role]), shapes.NewToken,
          body=inputs.NewToken),
    Route("DELETE", "/api/tokens/{id}", ADMIN, "Revoke a token",
          lambda c: team_routes.revoke(*c.by, c.id), shapes.Done),
)

_GRAPH = (
    Route("POST", "/api/threads", MEMBER, "Create a thread", _create, shapes.Thread, body=inputs.NewThread),
    Route("POST", "/api/threads/search", VIEWER, "Find your threads",
          _search, list[shapes.Thread], body=inputs.ThreadSearch),
    Route("GET", THREAD, VIEWER, "A thread", lambda c: chats.get(*c.in_thread), shapes.Thread),
    Route("PATCH", THREAD, MEMBER, "Rename a thread, or add to its metadata",
          lambda c: chats.change(*c.in_thread, c.body.title, c.body.metadata), shapes.Thread,
          body=inputs.ThreadChange),
    Route("DELETE", THREAD, MEMBER, "Delete a thread", lambda c: chats.delete(*c.in_thread), shapes.Done),
    Route("POST", f"{THREAD}/runs/stream", MEMBER, "Send a message, and stream its run in LangGraph's format",
          streams.stream_run, SSE, body=inputs.GraphRun, idempotent=True),
    Route("POST", f"{THREAD}/runs/wait", MEMBER, "Send a message, and wait for the state's values",
          streams.wait_run, dict[str, object], body=inputs.GraphRun, idempotent=True),
    Route("GET", f"{THREAD}/state", VIEWER, "What the model and its tools have said",
          lambda c: langgraph_state.state(*c.in_thread), shapes.GraphState),
    Route("GET", f"{THREAD}/history", VIEWER, "That state, as a list of one",
          _history, list[shapes.GraphState]),
    Route("POST", f"{THREAD}/history", VIEWER, "That state, as a list of one",
          _history, list[shapes.GraphState], body=inputs.Lenient),
)

_CHAT = (
    Route("GET", "/api/threads", VIEWER, "List your threads, the latest first",
          lambda c: chats.listing(*c.by, c.query.limit, c.query.offset), shapes.Threads, query=inputs.Page),
    Route("GET", f"{THREAD}/messages", VIEWER, "The visible chat",
          lambda c: chats.messages(*c.in_thread, c.query.limit, c.query.before), shapes.Messages,
          query=inputs.Earlier),
    Route("POST", f"{THREAD}/messages", MEMBER, "Send a request or a command",
          streams.post, shapes.Receipt, body=inputs.NewMessage, idempotent=True),
    Route("POST", f"{THREAD}/clicks", MEMBER, "Press a button",
          lambda c: chats.click(*c.in_thread, c.body.message_id, c.body.action), shapes.Receipt,
          body=inputs.Press),
    Route("POST", f"{THREAD}/stop", MEMBER, "Stop its runs", lambda c: chats.stop(*c.in_thread), shapes.Done),
    Route("GET", f"{THREAD}/events", VIEWER, "Follow a thread; resumable with Last-Event-ID",
          streams.events, SSE, query=inputs.Following, linkable=True),
    Route("GET", f"{THREAD}/socket", VIEWER, "The same events, over WebSocket",
          streams.socket, openapi.UPGRADE, query=inputs.Following, linkable=True),
    Route("GET", "/api/commands", VIEWER, "List the commands that your role may use",
          lambda c: skill_routes.commands(*c.by), shapes.Commands),
    Route("POST", "/api/markdown", VIEWER, "Read Markdown into trees of plain elements",
          lambda c: markdown_tree.trees(c.body.texts), markdown_tree.Trees, body=inputs.Markdown),
)

_FILES = (
    Route("POST", f"{THREAD}/uploads", MEMBER, "Upload files for the next message",
          file_transfer.upload, shapes.Uploaded, takes=FORM),
    Route("GET", f"{THREAD}/uploads/list", VIEWER, "List uploads",
          lambda c: files.uploads(*c.in_thread), shapes.Uploads),
    Route("DELETE", f"{THREAD}/uploads/{{name}}", MEMBER, "Delete an upload",
          lambda c: files.delete_upload(*c.in_thread, c["name"]), shapes.Done),
    Route("GET", f"{THREAD}/files/{{id}}", VIEWER, "A file of the visible chat",
          lambda c: file_transfer.send(c, files.open_enclosure(*c.in_thread, c.id)), FILE,
          query=inputs.Viewing, linkable=True),
    Route("GET", f"{THREAD}/deliverables", VIEWER, "List every version of what the agent sent",
          lambda c: files.delivered(*c.in_thread, c.query.limit, c.query.offset), shapes.Deliverables,
          query=inputs.Page),
    Route("GET", f"{THREAD}/deliverables/{{name}}", VIEWER, "A deliverable's newest version",
          lambda c: file_transfer.send(c, files.open_deliverable(*c.in_thread, c["name"])), FILE,
          query=inputs.Viewing, linkable=True),
    Route("GET", f"{THREAD}/deliverables/{{name}}/{{version}}", VIEWER, "One version of a deliverable",
          lambda c: file_transfer.send(c, files.open_deliverable(*c.in_thread, c["name"], int(c["version"]))),
          FILE, query=inputs.Viewing, linkable=True),
    Route("GET", f"{THREAD}/artifacts/{{path}}", VIEWER, "A file by its path in the sandbox",
          lambda c: file_transfer.send(c, files.open_artifact(*c.in_thread, c["path"])), FILE,
          query=inputs.Viewing, linkable=True),
)

_AGENT = (
    Route("GET", "/api/models", VIEWER, "List models", lambda c: skill_routes.models(c.desk), shapes.Models),
    Route("GET", "/api/agents", VIEWER, "List the kinds of sub-agent",
          lambda c: skill_routes.agents(c.desk), shapes.Agents),
    Route("GET", "/api/skills", VIEWER, "List skills",
          lambda c: skill_routes.skills(c.desk, enabled_only=c.query.enabled_only), shapes.Skills,
          query=inputs.SkillFilter),
    Route("POST", "/api/skills", ADMIN, "Install a .skill archive",
          file_transfer.install_skill, shapes.Installed, query=inputs.Installing, takes=FORM),
    Route("GET", "/api/skills/{name}", VIEWER, "A skill",
          lambda c: skill_routes.skill(c.desk, c["name"]), shapes.Skill),
    Route("PUT", "/api/skills/{name}", ADMIN, "Enable or disable a skill",
          lambda c: skill_routes.switch_skill(*c.by, c["name"], enabled=c.body.enabled), shapes.Skill,
          body=inputs.SkillSwitch),
    Route("DELETE", "/api/skills/{name}", ADMIN, "Remove a custom skill",
          lambda c: skill_routes.remove_skill(*c.by, c["name"]), shapes.Done),
    Route("GET", "/api/memory", VIEWER, "List your facts and the team's",
          lambda c: memory_routes.listing(*c.by, c.query.limit, c.query.offset, c.query.query), shapes.Memory,
          query=inputs.FactPage),
    Route("DELETE", "/api/memory", MEMBER, "Forget all your facts",
          lambda c: memory_routes.forget_all(*c.by), shapes.Done),
    Route("POST", "/api/memory/facts", MEMBER, "Remember a fact",
          lambda c: memory_routes.add(*c.by, c.body.content, team=c.body.team), shapes.Fact, body=inputs.NewFact),
    Route("PATCH", "/api/memory/facts/{id}", MEMBER, "Reword a fact, which gives it a new id",
          lambda c: memory_routes.replace(*c.by, c.id, c.body.content), shapes.Fact, body=inputs.Wording),
    Route("DELETE", "/api/memory/facts/{id}", MEMBER, "Forget a fact",
          lambda c: memory_routes.forget(*c.by, c.id), shapes.Done),
    Route("GET", "/api/schedules", VIEWER, "List your schedules",
          lambda c: schedule_routes.listing(*c.by), shapes.Schedules),
    Route("POST", "/api/schedules/{id}", MEMBER, "Pause, resume, run or confirm a schedule",
          lambda c: schedule_routes.act(*c.by, c.id, c.body.action), shapes.Done, body=inputs.ScheduleAction),
    Route("DELETE", "/api/schedules/{id}", MEMBER, "Delete a schedule",
          lambda c: schedule_routes.act(*c.by, c.id, "delete"), shapes.Done),
)

_OVERSIGHT = (
    Route("GET", "/metrics", VIEWER, "Metrics, for Prometheus", _metrics, "text/plain"),
    Route("GET", "/api/status", VIEWER, "Channels, sandbox and work under way",
          lambda c: activity.status(*c.by), shapes.Status),
    Route("GET", "/api/runs", VIEWER, "List runs, the newest first",
          lambda c: activity.runs(*c.by, c.query.limit, c.query.before), shapes.Runs, query=inputs.Earlier),
    Route("GET", "/api/runs/{id}", VIEWER, "A run, with its tool calls",
          lambda c: activity.run(*c.by, c.id), shapes.RunDetail),
    Route("GET", "/api/usage", VIEWER, "Tokens and cost by day",
          lambda c: activity.spending(*c.by, c.query.days, everybody=c.query.everybody), shapes.Usage,
          query=inputs.Period),
    Route("GET", "/api/approvals", VIEWER, "List pending approvals that you asked for or may decide",
          lambda c: approval_routes.listing(*c.by), shapes.Approvals),
    Route("POST", "/api/approvals/{id}", MEMBER, "Approve or deny",
          lambda c: approval_routes.vote(*c.by, c.id, _VERDICTS[c.body.verdict]), shapes.Done, body=inputs.Vote),
    Route("GET", "/api/audit", VIEWER, "The audit trail, the newest first",
          _trail, shapes.Audit, query=inputs.Trail),
)
# fmt: on

_FOR_LANGGRAPH = tuple(
    replace(route, path=route.path.replace("/api", "/api/langgraph", 1)) for route in _GRAPH
)

ROUTES = (*_OPEN, *_ACCESS, *_GRAPH, *_FOR_LANGGRAPH, *_CHAT, *_FILES, *_AGENT, *_OVERSIGHT)
