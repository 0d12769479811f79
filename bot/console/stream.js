// Follows a thread's events. It uses fetch, which unlike EventSource can send the token in a header.

import { Problem } from "./api.js";
import { rest } from "./waiting.js";

const MAX_SILENCE_MS = 40_000; // the gateway pings every 15 s
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 10_000;

/** Resumes after the last event that it passed on. `onProblem` gets each error, and null after recovery. */
export async function follow(api, thread, cursor, signal, onEvent, onProblem) {
  let wait = FIRST_RETRY_MS;
  while (!signal.aborted) {
    let problem = new Problem(0);
    try {
      for await (const { id, event, data } of events(api, `${thread}/events?after=${cursor}`, signal)) {
        if (event === "error") break; // the next attempt gets it as a status
        cursor = id ?? cursor;
        wait = FIRST_RETRY_MS;
        onProblem(null);
        onEvent(event, JSON.parse(data));
      }
    } catch (error) {
      if (error instanceof Problem) problem = error;
      else if (error.name !== "AbortError") console.warn(error);
    }
    if (!document.hidden) onProblem(problem);
    if (!problem.mayPass) return;
    await rest(wait, signal);
    wait = Math.min(wait * 2, MAX_RETRY_MS);
  }
}

async function* events(api, path, signal) {
  const attempt = new AbortController();
  const drop = () => attempt.abort();
  const until = { signal: attempt.signal };
  signal.addEventListener("abort", drop, until);
  window.addEventListener("offline", drop, until);
  // A browser has six connections to a host for all its tabs, so a hidden one closes its stream.
  document.addEventListener("visibilitychange", () => document.hidden && drop(), until);
  let silence = setTimeout(drop, MAX_SILENCE_MS);
  try {
    const reader = (await api.open(path, until)).body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(silence);
      silence = setTimeout(drop, MAX_SILENCE_MS);
      const blocks = (unfinished + chunk.value).split("\n\n");
      unfinished = blocks.pop();
      yield* blocks.map(fields).filter((block) => block.event);
    }
  } finally {
    clearTimeout(silence);
    drop();
  }
}

function fields(block) {
  return Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
}
