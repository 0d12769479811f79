// Shows a message's files as cards, previews and downloads. None is opened in the console's origin.

import { button, el, fill, icon, iconButton } from "./dom.js";
import { action } from "./notices.js";
import { say, size } from "./words.js";

const MAX_PREVIEW_CHARS = 100_000;
const MAX_THUMBNAIL_BYTES = 5 * 2 ** 20;

export function fileCard(api, file) {
  const { filename, version } = file;
  const viewer = viewerOf(file);
  const save = action(() => download(api, file));
  const open = viewer ? action(() => preview(api, file, viewer)) : save;
  const facts = [size(file.size), ...(version > 1 ? [say("version", version)] : [])].join(" · ");
  const about = el("span.about", null, el("span.name", null, filename), el("small.quiet", null, facts));
  const name = viewer
    ? button(".plain", [icon("eye"), about], open, { "aria-label": say("preview", filename) })
    : el("span.row", null, icon("file"), about);
  return el(
    "div.card.file",
    null,
    viewer === image && file.size <= MAX_THUMBNAIL_BYTES && thumbnail(api, file, open),
    el("div.row", null, name, iconButton("download", say("download", filename), save)),
  );
}

function viewerOf({ media_type: kind, filename }) {
  if (/^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/.test(kind)) return image;
  if (kind === "application/pdf") return pdf;
  if (kind === "text/html") return webPage;
  return /^text\/|json$/.test(kind) || /\.(log|md|ya?ml|toml)$/i.test(filename) ? text : null;
}

/** Its link is signed only when it comes into view, so it cannot have expired. */
function thumbnail(api, file, onclick) {
  const picture = el("img", { alt: "", onclick, onerror: () => holder.remove() });
  const holder = el("div.thumbnail", null, picture);
  const watcher = new IntersectionObserver((changes) => {
    if (!changes.some((change) => change.isIntersecting)) return;
    watcher.disconnect();
    api.link(file.url).then(
      (url) => (picture.src = url),
      () => holder.remove(),
    );
  });
  watcher.observe(holder);
  return holder;
}

/** Checks the file first, because a frame or a download cannot report why it is missing. */
async function checkedLink(api, path) {
  await (await api.open(path)).body.cancel();
  return api.link(path);
}

async function download(api, file) {
  el("a", { href: await checkedLink(api, `${file.url}?download=true`), download: file.filename }).click();
}

async function preview(api, file, viewer) {
  const { filename } = file;
  const body = el("div.viewer", null, await viewer(api, file));
  const save = () => download(api, file).catch((problem) => fill(body, note(problem.message)));
  const close = iconButton("close", say("close"), () => dialog.close());
  const head = el(
    "header.row",
    null,
    el("h2", null, filename),
    iconButton("download", say("download", filename), save),
    close,
  );
  const dialog = el("dialog", { "aria-label": filename, onclose: () => dialog.remove() }, head, body);
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  close.autofocus = true;
  document.body.append(dialog);
  dialog.showModal();
}

/** In an <img>, an SVG runs nothing and loads nothing. */
async function image(api, { url, filename }) {
  const onerror = ({ target }) => target.replaceWith(note(say("badImage")));
  return el("img", { src: await checkedLink(api, url), alt: filename, onerror });
}

async function webPage(api, { url, filename }) {
  return el("iframe", { sandbox: "allow-scripts", src: await checkedLink(api, url), title: filename });
}

/** A browser's viewer will not open in a sandbox. The gateway's headers keep this from being read as a page. */
async function pdf(api, { url, filename }) {
  if (navigator.pdfViewerEnabled === false) return note(say("noPdf"));
  return el("iframe", { src: await checkedLink(api, url), title: filename });
}

async function text(api, { url }) {
  const reader = (await api.open(url)).body.pipeThrough(new TextDecoderStream()).getReader();
  let start = "";
  for (let chunk; start.length <= MAX_PREVIEW_CHARS && !(chunk = await reader.read()).done;)
    start += chunk.value;
  reader.cancel();
  const cut = start.length > MAX_PREVIEW_CHARS && note(say("cutShort"));
  return [el("pre", { tabindex: 0 }, start.slice(0, MAX_PREVIEW_CHARS)), cut];
}

const note = (words) => el("p.empty", null, words);
