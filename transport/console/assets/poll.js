// Keeps a view up to date, and says so when it cannot.
import { div, h, patch } from "./dom.js";
import { explain, time } from "./format.js";

/** An answer that takes longer than this is late. A frozen node accepts requests and never fails them. */
const lateMilliseconds = 4000;

/**
 * Repeats refresh while the page is open and in view. It returns a notice to put before the view: when an answer
 * is late or refresh fails, the notice says so, and what follows it is dimmed. Its method now refreshes at once.
 * A slow answer lengthens the pause, so that watching a large namespace costs the node little.
 *
 * @param {AbortSignal} open
 * @param {(wanted: AbortSignal, progressed: () => void) => Promise<unknown>} refresh Passes wanted to get, which then throws
 *   if a newer refresh has begun. One that makes many requests calls progressed after each, so that it does not count as late.
 * @param {number} [pause]
 * @param {(trouble: string) => unknown} [report] Hears why the view is out of date, or "" when it is current.
 */
export function poll(open, refresh, pause = 1000, report) {
  const notice = div("slot watch");
  let round = new AbortController();
  let timer = 0;
  /** When the view was last current. @type {string | undefined} */
  let currentAt;

  /** @param {string} trouble @param {string} [tone] */
  function show(trouble, tone = "") {
    notice.classList.toggle("stale", Boolean(trouble && currentAt));
    patch(notice, trouble && h("div", { class: `notice ${tone}`, role: "alert" }, trouble, currentAt && ` What is shown is from ${time(currentAt)}.`));
    report?.(trouble);
  }

  /** @param {() => unknown} action @param {number} milliseconds */
  function schedule(action, milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(() => open.aborted || action(), milliseconds);
  }

  const whenVisible = () => (document.hidden ? schedule(whenVisible, 250) : void now());

  async function now() {
    round.abort();
    round = new AbortController();
    const wanted = AbortSignal.any([open, round.signal]);
    // A refusal that is on show says more than that the next answer is late.
    const late = () => notice.hasChildNodes() || show("The node is not answering. It may be frozen, or cut off from a majority.", "warn");
    const progressed = () => void (wanted.aborted || schedule(late, lateMilliseconds));
    const began = performance.now();
    progressed();
    const trouble = await refresh(wanted, progressed).then(() => "", explain);
    if (wanted.aborted) return;
    if (!trouble) currentAt = new Date().toISOString();
    show(trouble, "bad");
    schedule(whenVisible, Math.min(Math.max(pause, 4 * (performance.now() - began)), 4 * pause));
  }

  // The caller may need what this returns before its refresh can run.
  queueMicrotask(now);
  return Object.assign(notice, { now });
}
