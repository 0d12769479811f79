// Shows one run, with its tool calls on a timeline.

import { el, icon, redrawing } from "./dom.js";
import {
  code,
  costs,
  figures,
  mark,
  page,
  pill,
  place,
  plan,
  runState,
  section,
  time,
  tone,
} from "./parts.js";
import { took } from "./runs.js";
import { poll } from "./waiting.js";
import { count, duration, say, term } from "./words.js";

const POLL_MS = 2000;

export function runPage({ api, signal, report }, id) {
  const [summary, calls] = [el("div.stack"), el("ol.card.rows.timeline")];
  const none = el("p.empty", { hidden: true }, say("noCalls"));
  const showSummary = redrawing(summary, describe);
  const rows = new Map();

  async function load() {
    const { calls: made, ...run } = await api.get(`/api/runs/${id}`);
    showSummary(run);
    none.hidden = made.length > 0;
    const start = Date.parse(run.started_at ?? run.created_at);
    const last = (latest, call) => Math.max(latest, Date.parse(call.finished_at ?? call.started_at));
    const end = made.reduce(last, run.ended_at ? Date.parse(run.ended_at) : Date.now());
    const counted = {};
    made.forEach((call, n) => {
      const key = `${call.run_id}.${(counted[call.run_id] = (counted[call.run_id] ?? 0) + 1)}`;
      if (!rows.has(key)) rows.set(key, callRow());
      const { element, show } = rows.get(key);
      show(
        call.outcome === "unfinished" && !run.ended_at ? { ...call, outcome: "running" } : call,
        start,
        end,
      );
      if (calls.children[n] !== element) calls.insertBefore(element, calls.children[n] ?? null);
    });
    return !run.ended_at;
  }

  poll(POLL_MS, signal, load, report);
  const back = el("a.back", { href: "#/runs" }, icon("left"), say("allRuns"));
  return page(back, summary, section(say("timeline"), calls, none));
}

function describe(run) {
  const chat =
    run.mine && run.thread_id && el("a.button", { href: `#/chat/${run.thread_id}` }, say("openChat"));
  const isLeft = (todo) => run.ended_at && todo.status === "in_progress"; // so nothing spins in a run that is over
  const todos = run.plan.map((todo) => (isLeft(todo) ? { ...todo, status: "pending" } : todo));
  return [
    el("div.row.heading", null, el("h1", null, say("run", run.id)), pill(runState(run)), chat || null),
    el(run.mine ? "p.request" : "p.quiet", null, run.mine ? run.text || term(run.kind) : say("othersRun")),
    figures([
      [say("askedBy"), run.person.name],
      [say("chat"), place(run.chat)],
      [say("began"), time(run.created_at)],
      [say("took"), took(run)],
      [say("tokens"), count(run.tokens)],
      [say("cost"), costs(run.usage)],
    ]),
    todos.length > 0 && section(say("plan"), el("div.card.padded", null, plan(todos))),
  ];
}

/** The row itself is kept, so that it stays open and in focus while the run goes on. */
function callRow() {
  const [label, body, bar] = [el("span.row"), el("div.stack"), el("span")];
  const head = el("summary", null, label, el("span.track", { "aria-hidden": "true" }, bar));
  const showLabel = redrawing(label, callLabel);
  const showBody = redrawing(body, (call) => [
    el("p.quiet", null, `${term(call.outcome)} · `, time(call.started_at)),
    ["arguments", "result"].map((part) =>
      call[part] ? [el("h3", null, say(part)), code(call[part])] : null,
    ),
  ]);
  function show(call, start, end) {
    showLabel(call);
    showBody(call);
    const from = Math.max(Date.parse(call.started_at), start);
    const to = call.finished_at ? Date.parse(call.finished_at) : call.outcome === "running" ? end : from;
    const share = (ms) => `${(100 * ms) / Math.max(end - start, 1)}%`;
    bar.className = tone(call.outcome);
    Object.assign(bar.style, { left: share(from - start), width: share(to - from) });
  }
  return { element: el("li", null, el("details", null, head, body)), show };
}

function callLabel({ tool, agent, outcome, started_at, finished_at, arguments: given }) {
  const name = el("span.name", null, el("code", null, tool), agent && el("small.quiet", null, ` · ${agent}`));
  const lasted = finished_at ? duration(new Date(finished_at) - new Date(started_at)) : term(outcome);
  return [
    mark(outcome),
    el("span.about", null, name, el("small.name.quiet", null, gist(given))),
    el("small.quiet", null, lasted),
  ];
}

function gist(json) {
  try {
    const given = JSON.parse(json) ?? {};
    return String(
      given.description ??
        Object.values(given)
          .flat()
          .find((value) => typeof value === "string") ??
        "",
    );
  } catch {
    return json; // truncated, or invalid
  }
}
