// Shows the box for writing a message. The text stays in it until the gateway has accepted it.

import { CommandMenu } from "./commands.js";
import { button, el, fill, icon } from "./dom.js";
import { action } from "./notices.js";
import { keep, newId, recall } from "./storage.js";
import { say } from "./words.js";

const IME_KEY = 229; // Safari ends the composition before it sends this Enter

export function composer(context, chat) {
  const { api, me } = context;
  const { attachments } = chat;
  const name = `draft.${me.id}.${chat.id}`;
  // `attempt` is the last send that got no receipt. A retry has the same key, so it runs only once.
  let { text: draft = "", attempt } = recall(name) ?? {};

  const box = el("textarea", { rows: 1, "aria-label": say("message"), placeholder: say("placeholder") });
  const menu = new CommandMenu(context, box, changed);
  const problem = el("p.problem", { role: "alert" });
  const halt = action(() => api.post(`${chat.path}/stop`));
  const stop = button(".stop", [icon("stop"), say("stop")], halt, { hidden: true });
  const submit = action(send);
  const go = button(".primary.square", icon("up"), submit, { "aria-label": say("send"), title: say("send") });
  const controls = el("div.controls", null, attachments.picker, box, stop, go);
  const element = el("div.composer", null, menu.element, attachments.element, problem, controls);

  function changed() {
    keep(name, box.value && { text: box.value, attempt });
    menu.update();
    fit();
  }

  function fit() {
    box.style.height = "";
    if (box.value) box.style.height = `${box.scrollHeight}px`;
  }

  async function send() {
    const text = box.value;
    if (!text.trim() && attachments.isEmpty) return;
    fill(problem);
    go.ariaBusy = "true";
    try {
      const files = menu.isCommand(text) ? [] : await attachments.names();
      const isAgain = attempt?.text === text && files.every((file) => attempt.files.includes(file));
      if (!isAgain) attempt = { text, files, key: newId() };
      changed();
      await chat.exist();
      const { message } = await api.post(
        `${chat.path}/messages`,
        { text, files },
        { "Idempotency-Key": attempt.key },
      );
      attempt = undefined;
      if (box.value.startsWith(text)) box.value = box.value.slice(text.length); // what was typed meanwhile stays
      changed();
      attachments.forget(message.files);
      chat.sent(message);
    } catch (error) {
      fill(problem, error.mayPass ? say("maybeSent") : say("notSent", error.message));
    } finally {
      go.ariaBusy = null;
    }
  }

  function showState(state) {
    if (state === "idle" && document.activeElement === stop) go.focus();
    stop.hidden = state === "idle";
  }

  box.value = draft;
  requestAnimationFrame(fit);
  box.addEventListener("input", changed);
  box.addEventListener("paste", (event) => {
    // Cells from a spreadsheet come as text and as a picture of it.
    if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
    event.preventDefault();
    attachments.add(event.clipboardData.files);
  });
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === IME_KEY) return;
    if (menu.press(event)) return event.preventDefault();
    const isTouch = matchMedia("(pointer: coarse)").matches; // there, Enter is the only way to a new line
    if (event.key !== "Enter" || event.shiftKey || (isTouch && !event.ctrlKey && !event.metaKey)) return;
    event.preventDefault();
    submit();
  });
  return { element, showState };
}
