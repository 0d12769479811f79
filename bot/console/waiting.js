// Sleeps and polls until the page is left. A hidden tab sends no requests, and catches up when it is shown.

/** Ends early if the tab is shown or the network is back, and lasts as long as the tab is hidden. */
export async function rest(ms, signal) {
  do {
    await new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const over = new AbortController();
      const timer = setTimeout(wake, ms);
      function wake() {
        clearTimeout(timer);
        over.abort();
        resolve();
      }
      signal.addEventListener("abort", wake, { signal: over.signal });
      window.addEventListener("online", wake, { signal: over.signal });
      document.addEventListener("visibilitychange", wake, { signal: over.signal });
    });
  } while (document.hidden && !signal.aborted);
}

/** Repeats the work until it returns false. `onProblem` gets each error, or null. */
export async function poll(ms, signal, work, onProblem = () => {}) {
  while (!signal.aborted) {
    try {
      const more = await work();
      onProblem(null);
      if (more === false) return;
    } catch (error) {
      onProblem(error);
    }
    await rest(ms, signal);
  }
}
