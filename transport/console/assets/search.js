// Runs a search in steps, with progress and Stop, and repeats it so that its result stays true.
import { get } from "./api.js";
import { div, fill, h, patch } from "./dom.js";
import { count, plural, time } from "./format.js";
import { poll } from "./poll.js";
import { button } from "./widgets.js";

/**
 * @import { Message } from "./types.js"
 * @typedef {{messages: Message[], read: number, left: number, failed: number, failure?: string, cursor?: string, finished: boolean}} Found
 */

const pauseMilliseconds = 2000;
/** What took a second to read is read again after twenty, so that a page left open costs the node little. */
const restFactor = 20;
/** Enough for a line in a list, and for the whole of most bodies. */
const bodyBytes = 2048;

/** Paces work that reads many messages. */
export function pacer() {
  let [began, due] = [0, 0];
  return {
    /** Starts the work if it is due. */
    start: () => (began = performance.now()) >= due,
    /** Ends work that took so many requests. One alone is never much work, however slow the way to the node. @param {number} requests */
    finish: (requests) => void (due = requests > 1 ? performance.now() + restFactor * (performance.now() - began) : 0),
  };
}

/** @returns {Found} */
const nothing = () => ({ messages: [], read: 0, left: 0, failed: 0, finished: false });

/**
 * Returns what goes before the list: a notice of trouble, and the progress.
 * @param {AbortSignal} open @param {"search" | "find"} endpoint @param {import("./dom.js").Query} query @param {number} most
 * @param {(found: Found | undefined) => unknown} draw Gets undefined if the search fails before its first answer.
 */
export function runSearch(open, endpoint, query, most, draw) {
  const words = h("span", { role: "status" });
  const progress = h("progress", { "aria-label": "Progress of the search" });
  const control = button("Stop", () => {
    stopped = !stopped;
    report();
    void notice.now();
  });
  const status = h("div", { class: "searching small", hidden: true }, words, progress, control);
  const failures = div("slot");
  const pace = pacer();
  let shown = nothing();
  let stopped = false;
  let lengthy = false;

  function report() {
    const { read, left, failed, failure, finished } = shown;
    status.hidden = !lengthy;
    progress.hidden = control.hidden = finished;
    Object.assign(progress, { max: read + left || 1, value: read });
    control.textContent = stopped ? "Continue" : "Stop";
    fill(words, finished ? `Searched ${plural(read, "message")}, at ${time(new Date().toISOString())}.`
      : `${stopped ? "Stopped after" : "Searching:"} ${count(read)} of about ${count(read + left)}`);
    patch(failures, failed > 0 && div("notice warn", `The filter fails on ${plural(failed, "message")}, which ${failed === 1 ? "is" : "are"} left out: ${failure}`));
  }

  /** @param {Found} found @param {AbortSignal} wanted */
  async function advance(found, wanted) {
    const step = await get(endpoint, { ...query, bodyBytes, top: most - found.messages.length, cursor: found.cursor }, wanted);
    found.messages.push(...step.messages);
    found.read += step.read;
    found.failed += step.failed ?? 0;
    found.failure ??= step.failure;
    Object.assign(found, { left: step.left, cursor: step.cursor, finished: step.done || found.messages.length >= most });
  }

  const notice = poll(open, async (wanted, progressed) => {
    if (stopped || !pace.start()) return;
    // The first search shows each find at once. A repeat takes its place only when it is complete.
    const found = shown.finished ? nothing() : shown;
    for (let requests = 1; !found.finished; requests++) {
      await advance(found, wanted).catch((error) => {
        if (!wanted.aborted && !shown.finished && !shown.cursor) draw(undefined);
        throw error;
      });
      progressed();
      if (found.finished) pace.finish(requests);
      else if (found !== shown) continue;
      lengthy ||= !found.finished || requests > 1;
      shown = found;
      report();
      draw(shown);
    }
  }, pauseMilliseconds);
  return [notice, status, failures];
}
