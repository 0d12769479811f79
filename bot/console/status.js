// Shows the status page: what needs a person's attention, then health, then usage.

import { approvalList } from "./approvals.js";
import { el, redrawing } from "./dom.js";
import { figures, page, pill, section } from "./parts.js";
import { usageSection } from "./usage.js";
import { poll } from "./waiting.js";
import { count, moment, say, term } from "./words.js";

const POLL_MS = 3000;

export function statusPage(context) {
  const { api, signal, report } = context;
  const [frozen, health] = [el("div.warning", { role: "status" }), el("div.stack")];
  const showFrozen = redrawing(frozen, (isFrozen) => isFrozen && say("frozen"));
  const showHealth = redrawing(health, describe);
  const approvals = approvalList(context);

  async function load() {
    const [status] = await Promise.all([api.get("/api/status"), approvals.load()]);
    showFrozen(status.frozen);
    showHealth(status);
  }

  poll(POLL_MS, signal, load, report);
  return page(
    el("h1", null, say("status")),
    frozen,
    approvals.element,
    section(say("health"), health),
    usageSection(context),
  );
}

function describe({ channels, sandbox, sandbox_problem, runs, version }) {
  const channel = ({ name, up, problem, since }) =>
    part(term(name), up ? "up" : "down", say("since", moment(since)), problem);
  const sandboxState = sandbox ? "up" : sandbox_problem ? "down" : "off";
  return [
    el(
      "ul.card.rows",
      null,
      channels.map(channel),
      part(say("sandbox"), sandboxState, sandbox, sandbox_problem),
    ),
    figures([
      [term("running"), count(runs.running ?? 0)],
      [term("queued"), count(runs.queued ?? 0)],
      [term("parked"), count(runs.waiting ?? 0)],
      ["Chital", version],
    ]),
  ];
}

function part(name, state, note, problem) {
  const about = [
    el("span.name", null, name),
    el("small.quiet", null, note),
    el("small.problem", null, problem || null),
  ];
  return el("li", null, el("div.row", null, el("span.about", null, about), pill(state)));
}
