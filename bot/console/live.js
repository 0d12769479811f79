// Shows the runs in progress: what each is doing, its plan, its sub-agents, and its answer so far.

import { el, fill, redrawing } from "./dom.js";
import { announce } from "./notices.js";
import { mark, plan, tone } from "./parts.js";
import { say, term } from "./words.js";

const DRAFT_MS = 150; // between two renderings of a growing answer
const CHARS_PER_MS = 20; // a long one is rendered less often

export class Live {
  element = el("div.live");
  #runs = new Map();

  constructor({ markdown }) {
    this.markdown = markdown;
  }

  take(event, data) {
    if (!this.#runs.has(data.run_id)) {
      const run = new Run(this.markdown);
      this.#runs.set(data.run_id, run);
      this.element.append(run.element);
    }
    this.#runs.get(data.run_id).take(event, data);
  }

  /** A draft stays after its run ends, until the message that replaces it is on the screen. */
  answered(runId) {
    if (!this.#runs.get(runId)?.ended) return;
    this.#runs.get(runId).element.remove();
    this.#runs.delete(runId);
  }

  sweep() {
    for (const runId of this.#runs.keys()) this.answered(runId);
  }
}

class Run {
  ended = false;
  #agents = new Map();
  #text = "";
  #rendering = false;

  constructor(markdown) {
    this.markdown = markdown;
    const headline = el("div.headline");
    this.showHeadline = redrawing(headline, ([state, text]) => [mark(state), el("span", null, text)]);
    this.plan = el("div");
    this.agents = el("div");
    this.draft = el("div.draft");
    this.card = el("div.card.progress", null, headline, this.plan, this.agents);
    this.element = el("div.message", null, this.card, this.draft);
  }

  take(event, data) {
    if (event === "queued") this.#head("queued");
    else if (event === "started") this.#head("working");
    else if (event === "parked") this.#head("parked");
    else if (event === "delayed") this.#head("waiting", say(`waitingFor_${data.reason}`));
    else if (event === "step") this.#step(data);
    else if (event === "plan") fill(this.plan, data.todos.length > 0 && [heading("plan"), plan(data.todos)]);
    else if (event === "subtask") this.#subtask(data);
    else if (event === "text") this.#write(data);
    else if (event === "ended") this.ended = this.card.hidden = true;
  }

  #head(state, text = term(state)) {
    this.showHeadline([state, text]);
  }

  #step({ tool, description }) {
    this.#head("working", description || `${term("working")}: ${tool}`);
    if (description) announce(description);
  }

  #subtask(agent) {
    this.#agents.set(agent.position, agent);
    const rows = [...this.#agents.values()].map(({ label, state, after }) => {
      const note = state === "waiting" && after.length ? say("after", after.join(", ")) : term(state);
      const aside = tone(state) !== "good" && el("span.quiet", null, ` · ${note}`);
      return el("li", null, mark(state), el("span", null, label, aside));
    });
    fill(this.agents, heading("agents"), el("ul.checklist", { "aria-label": say("agents") }, rows));
  }

  async #write({ delta, first }) {
    this.#text = first ? delta : this.#text + delta;
    this.#head("working");
    if (this.#rendering) return;
    this.#rendering = true;
    for (let shown; shown !== this.#text && this.element.isConnected;) {
      shown = this.#text;
      fill(this.draft, await this.markdown.render(shown));
      await new Promise((resolve) => setTimeout(resolve, DRAFT_MS + shown.length / CHARS_PER_MS));
    }
    this.#rendering = false;
  }
}

const heading = (key) => el("h2", null, say(key));
