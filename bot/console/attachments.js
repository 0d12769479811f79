// Handles the files for the next message. Each is uploaded at once, so that it survives a reload.

import { el, fill, icon, iconButton } from "./dom.js";
import { action, announce, notify } from "./notices.js";
import { say, size } from "./words.js";

const MAX_UPLOAD_MB = 200; // the gateway's limit, checked here so that a refusal comes at once

export class Attachments {
  element = el("ul.attachments", { "aria-label": say("attachments") });
  #items = new Set();
  #queue = Promise.resolve(); // one at a time, to leave connections free for other requests

  constructor({ api, signal }, chat) {
    this.api = api;
    this.chat = chat;
    const input = el("input", { type: "file", multiple: true, hidden: true });
    input.addEventListener("change", () => {
      this.add(input.files);
      input.value = "";
    });
    this.button = iconButton("clip", say("attach"), () => input.click());
    this.picker = [this.button, input];
    const warn = (event) => [...this.#items].some((item) => item.upload) && event.preventDefault();
    window.addEventListener("beforeunload", warn, { signal });
  }

  get isEmpty() {
    return this.#items.size === 0;
  }

  acceptDrops(zone) {
    const hover = (over) => (event) => {
      zone.classList.toggle("dropping", over && event.dataTransfer.types.includes("Files"));
    };
    zone.addEventListener("dragover", hover(true));
    zone.addEventListener("dragleave", hover(false));
    zone.addEventListener("drop", hover(false));
    zone.addEventListener("drop", ({ dataTransfer }) => {
      for (const item of [...dataTransfer.items].filter(({ kind }) => kind === "file")) {
        if (item.webkitGetAsEntry()?.isDirectory) notify(say("isFolder"));
        else this.add([item.getAsFile()]);
      }
    });
  }

  add(files) {
    for (const file of files) this.#upload(this.#list({ name: file.name, size: file.size, file }));
  }

  /** Shows what was uploaded earlier and never sent. */
  restore() {
    if (!this.isEmpty) return null;
    const restoring = this.api.get(`${this.chat.path}/uploads/list`).then(({ files }) => {
      for (const file of files)
        if (!file.sent) this.#draw(this.#list({ name: file.filename, size: file.size }));
    });
    this.#queue = Promise.allSettled([this.#queue, restoring]);
    return restoring;
  }

  /** Waits for the uploads. A message is never sent without a file that was meant for it. */
  async names() {
    for (let waited; waited !== this.#queue;) await (waited = this.#queue);
    if ([...this.#items].some((item) => item.problem)) throw new Error(say("uploadFailed"));
    return [...this.#items].map((item) => item.name);
  }

  forget(sent) {
    for (const item of this.#items) {
      if (!item.file && sent.some(({ filename }) => filename === item.name)) this.#unlist(item);
    }
  }

  #upload(item) {
    if (item.size > MAX_UPLOAD_MB * 2 ** 20) {
      item.problem = say("tooLarge", MAX_UPLOAD_MB);
      return this.#draw(item);
    }
    const { signal } = (item.upload = new AbortController());
    const bar = el("progress", { value: 0, "aria-label": say("uploading", item.name) });
    item.problem = null;
    this.#draw(item, bar);
    this.#queue = this.#queue.then(async () => {
      try {
        await this.chat.exist();
        signal.throwIfAborted();
        const path = `${this.chat.path}/uploads`;
        const { files } = await this.api.upload(path, item.file, signal, (share) => (bar.value = share || 0));
        Object.assign(item, { name: files[0].filename, file: null });
        announce(say("uploaded", item.name));
      } catch (error) {
        item.problem = error.message;
      }
      item.upload = null;
      this.#draw(item);
    });
  }

  async #remove(item) {
    item.upload?.abort();
    if (!item.file) {
      await this.api
        .call("DELETE", `${this.chat.path}/uploads/${encodeURIComponent(item.name)}`)
        .catch((problem) => {
          if (problem.status !== 404) throw problem;
        });
    }
    this.#unlist(item);
    this.button.focus();
  }

  #list(item) {
    this.#items.add(item);
    this.element.append((item.element = el("li")));
    return item;
  }

  #unlist(item) {
    this.#items.delete(item);
    item.element.remove();
  }

  #draw(item, bar) {
    const { name, problem } = item;
    const note = problem
      ? el("small.problem", { role: "alert" }, problem)
      : el("small.quiet", null, size(item.size));
    fill(
      item.element,
      icon("file"),
      el("span.about", null, el("span.name", null, name), bar ?? note),
      Boolean(problem) && iconButton("again", say("retry", name), () => this.#upload(item)),
      iconButton(
        "close",
        say("remove", name),
        action(() => this.#remove(item)),
      ),
    );
  }
}
