// Shows one thread: its transcript, the runs in progress, and the composer.

import { Problem } from "./api.js";
import { Attachments } from "./attachments.js";
import { composer } from "./composer.js";
import { button, el, fill, icon, iconButton } from "./dom.js";
import { approvalsChanged } from "./frame.js";
import { Live } from "./live.js";
import { action } from "./notices.js";
import { keep, newId, recall } from "./storage.js";
import { follow } from "./stream.js";
import { threadList } from "./threads.js";
import { Transcript } from "./transcript.js";
import { poll } from "./waiting.js";
import { say } from "./words.js";

export const chatPage = (context, id) => new Chat(context, id).element;

class Chat {
  #creating = null;

  constructor(context, id) {
    const { me, mayAct, signal } = (this.context = context);
    // A new thread has its id before it exists, so that its draft can be kept and a resend finds it.
    this.unborn = `unborn.${me.id}`;
    this.id = id ?? recall(this.unborn) ?? newId();
    this.path = `/api/threads/${this.id}`;
    this.threads = threadList(context, this.id, (title) => this.#entitle(title));
    this.live = new Live(context);
    this.transcript = new Transcript(context, this.path, this.live.element);
    this.attachments = mayAct && new Attachments(context, this);
    this.composer = mayAct && composer(context, this);
    this.element = this.#draw();
    if (mayAct) this.attachments.acceptDrops(this.element);
    this.element.dataset.address = "#/chat";
    if (id) {
      this.#creating = Promise.resolve();
      this.#open();
    } else {
      keep(this.unborn, this.id);
      this.transcript.start({ messages: [], next: null });
    }
    signal.addEventListener("abort", () => this.transcript.close());
  }

  /** Creates the thread at its first message or upload. */
  exist() {
    const { api, signal } = this.context;
    this.#creating ??= api.post("/api/threads", { thread_id: this.id, if_exists: "do_nothing" }).then(
      () => {
        keep(this.unborn, null);
        if (signal.aborted) return;
        history.replaceState(null, "", `#/chat/${this.id}`);
        this.#open();
      },
      (problem) => {
        this.#creating = null;
        throw problem;
      },
    );
    return this.#creating;
  }

  sent(message) {
    this.transcript.showSent(message);
    this.threads.refresh();
  }

  #open() {
    const { api, signal, report, mayAct } = this.context;
    this.element.dataset.address = `#/chat/${this.id}`;
    const load = async () => {
      const asked = [
        api.get(this.path),
        api.get(`${this.path}/messages`),
        mayAct && this.attachments.restore(),
      ];
      const [thread, newest] = await Promise.all(asked);
      this.#entitle(thread.title);
      this.tools.hidden = !mayAct;
      await this.transcript.start(newest);
      follow(api, this.path, newest.cursor, signal, (event, data) => this.#take(event, data), report);
      return false;
    };
    poll(2000, signal, load, (problem) => {
      if (problem?.status === 404) this.element.dataset.address = "#/chat";
      report(problem?.status === 404 ? new Problem(404, say("noSuchChat")) : problem);
    });
  }

  #take(event, data) {
    if (event === "message") {
      this.transcript.show(data).then(() => data.author === "bot" && this.live.answered(data.run_id));
    } else if (event === "state") {
      if (this.composer) this.composer.showState(data.state);
      if (data.state === "idle") this.transcript.drawn.then(() => this.live.sweep());
      this.threads.refresh();
      approvalsChanged();
    } else {
      this.live.take(event, data);
    }
  }

  #entitle(title) {
    this.title = title;
    fill(this.heading, title || say("untitled"));
  }

  async #rename() {
    const title = prompt(say("renameTo"), this.title)?.trim();
    if (!title) return;
    this.#entitle((await this.context.api.call("PATCH", this.path, { title })).title);
    this.threads.refresh();
  }

  async #delete() {
    if (!confirm(say("reallyDelete"))) return;
    await this.context.api.call("DELETE", this.path);
    keep(`draft.${this.context.me.id}.${this.id}`, null);
    location.replace("#/chat");
  }

  #draw() {
    const choose = (open) => {
      this.element.classList.toggle("choosing", open);
      (open ? this.threads.element : chats).focus();
    };
    const chats = button(".plain.narrow", [icon("list"), say("chats")], () => choose(true));
    // A link to the chat that is open changes no address, so nothing else would close the list.
    this.threads.element.addEventListener(
      "click",
      ({ target }) => target.closest("a, .narrow") && choose(false),
    );
    this.threads.element.addEventListener("keydown", ({ key }) => key === "Escape" && choose(false));
    this.heading = el("h1", null, say("newChat"));
    this.tools = el(
      "div.row",
      { hidden: true },
      iconButton(
        "pen",
        say("rename"),
        action(() => this.#rename()),
      ),
      iconButton(
        "bin",
        say("delete"),
        action(() => this.#delete()),
      ),
    );
    const thread = el(
      "div.thread",
      { "data-drop": say("dropHere") },
      el("header", null, chats, this.heading, this.tools),
      this.transcript.element,
      el("div.foot", null, this.composer ? this.composer.element : el("p.empty", null, say("readOnly"))),
    );
    return el("div.chat", null, this.threads.element, thread);
  }
}
