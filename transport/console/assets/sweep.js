// Redrive and purge: count in a dry run, confirm, then go step by step through exactly what was counted.
import { call, Refusal } from "./api.js";
import { div, fill, h, reload } from "./dom.js";
import { count, plural } from "./format.js";
import { button, confirmButton, field, form, input, modal, problem, sleep } from "./widgets.js";

/**
 * @import { SweepStep } from "./types.js"
 * @typedef {"redrive" | "purge"} Action
 * @typedef {{action: Action, dryRun?: boolean, from?: number, through?: number, most?: number, where?: string, reason?: string, selection?: string}} Request
 * @typedef {{selected: number, skipped: number, selections: string[]}} Counted
 * @typedef {{selected: number, skipped: number, gone: number, approximate: boolean}} Tally
 */

const mostRetries = 30;
const stepsPerSecond = 5;

/** A step is safe to repeat, so it outlasts a failover. @param {string} path @param {Request} request @param {AbortSignal} wanted */
async function step(path, request, wanted) {
  for (let retries = 0; ; retries++) {
    try {
      return { .../** @type {SweepStep} */ (await call("POST", "sweep", { path }, request)), repeated: retries > 0 };
    } catch (error) {
      if (!(error instanceof Refusal && error.passing) || retries === mostRetries || wanted.aborted) throw error;
      await sleep(1000);
    }
  }
}

/** @param {string} path @param {Request} request @param {AbortSignal} wanted @param {(selected: number) => unknown} report */
async function countMatches(path, request, wanted, report) {
  /** @type {Counted} */
  const counted = { selected: 0, skipped: 0, selections: [] };
  for (let next = { ...request, dryRun: true }; !wanted.aborted;) {
    const answer = await step(path, next, wanted);
    if (answer.selection) counted.selections.push(answer.selection);
    else if (answer.selected) throw new Error("The node that answered runs an older release, which cannot name the messages that it counts.");
    counted.selected += answer.selected;
    counted.skipped += answer.skipped;
    report(counted.selected);
    if (answer.done) break;
    next = { ...next, from: answer.next, through: answer.through };
  }
  return counted;
}

/**
 * Keeps tally up to date, so that it tells how far the work came if that fails.
 * @param {string} path @param {Action} action @param {string[]} selections @param {number} rate A second, or 0.
 * @param {AbortSignal} wanted @param {Tally} tally @param {() => unknown} report
 */
async function actOn(path, action, selections, rate, wanted, tally, report) {
  // The entity's total is read afresh, since the user may have taken long to confirm.
  let { total } = await step(path, { action, dryRun: true, through: 1 }, wanted);
  let due = 0;
  for (const selection of selections) {
    for (let from = 0, done = false; !done;) {
      if (rate) await sleep(due - performance.now());
      if (wanted.aborted) return;
      const began = performance.now();
      const answer = await step(path, { action, selection, from, most: Math.ceil(rate / stepsPerSecond) }, wanted);
      // What an attempt without an answer took is gone now, and shows in the total. Messages that were received or have expired do not.
      const unexplained = Math.max(answer.total - total - answer.selected, 0);
      const earlier = Math.min(unexplained, answer.gone);
      tally.selected += answer.selected + earlier;
      tally.skipped += answer.skipped;
      tally.gone += answer.gone - earlier;
      // Without a repeat of ours, either the browser resent the request by itself or someone else is sweeping too.
      tally.approximate ||= earlier > 0 && (unexplained > answer.gone || !answer.repeated);
      report();
      ({ total, done, next: from } = answer);
      if (rate) due = began + (1000 * answer.selected) / rate;
    }
  }
}

/** @param {number} skipped */
const leftAlone = (skipped) => skipped > 0 && ` ${count(skipped)} more ${skipped === 1 ? "is" : "are"} locked or cannot be placed, and will stay.`;

/** @param {{action: Action, path: string, reason?: string, sequence?: number}} target */
export function sweep({ action, path, reason, sequence }) {
  const [verb, past] = action === "redrive" ? ["Redrive", "Redrove"] : [sequence ? "Delete" : "Purge", "Deleted"];
  const where = input({ class: "code", placeholder: "region = 'eu'", oninput: forget });
  const rate = input({ type: "number", min: 1, placeholder: "No limit" });
  const options = h("fieldset", { class: "grid", hidden: Boolean(sequence) },
    field("Only messages that match", where, "An SQL filter. Optional."), action === "redrive" && field("Messages a second", rate));
  const status = h("p", { class: "tally", role: "status" });
  const progress = h("progress", { hidden: true, "aria-label": "Progress" });
  const failure = div("slot");
  // Enter in a field presses this button, which only ever counts.
  const recount = h("button", { class: "apart" }, "Count");
  const confirm = confirmButton(verb, action === "redrive" ? "primary" : "destroy", act);
  const close = button("Cancel", () => (running ? work.abort() : dialog.close()));
  let work = new AbortController();
  /** What the user is asked to confirm. @type {Counted | undefined} */
  let counted;
  let started = false;
  let running = false;

  function forget() {
    work.abort();
    counted = undefined;
    confirm.withdraw(verb);
    fill(status, "Count the matching messages first.");
  }

  async function dryRun() {
    forget();
    work = new AbortController();
    const { signal } = work;
    const found = await countMatches(path, { action, from: sequence, through: sequence, where: where.value.trim(), reason }, signal,
      (selected) => signal.aborted || fill(status, `Counting: ${count(selected)} so far`));
    if (signal.aborted) return;
    counted = found;
    const fate = action === "redrive" ? "will go back to be delivered again" : "will be deleted for good";
    fill(status, found.selected ? [h("strong", {}, plural(found.selected, "message")), ` ${fate}.`] : "No message is selected.", leftAlone(found.skipped));
    if (found.selected) confirm.offer(`${verb} ${plural(found.selected, "message")}`);
  }

  async function act() {
    if (!counted || !content.reportValidity()) return;
    const { selected: total, skipped, selections } = counted;
    const tally = { selected: 0, skipped, gone: 0, approximate: false };
    started = running = options.disabled = recount.disabled = true;
    confirm.withdraw();
    Object.assign(progress, { hidden: false, max: total, value: 0 });
    close.textContent = "Stop";
    let qualifier = "";
    try {
      await actOn(path, action, selections, Number(rate.value), work.signal, tally, () => {
        progress.value = tally.selected + tally.gone + tally.skipped - skipped;
        fill(status, `${count(tally.selected)} of ${count(total)}. Keep this page open.`);
      });
      if (tally.approximate) qualifier = "about ";
    } catch (error) {
      // The step that failed may have taken effect, unless it was refused for being meant for another entity.
      if (!(error instanceof Refusal && error.status === 409)) qualifier = "at least ";
      fill(failure, problem(error));
    }
    fill(status, h("strong", {}, `${past} ${qualifier}${plural(tally.selected, "message")}.`), leftAlone(tally.skipped),
      tally.gone > 0 && ` Another ${count(tally.gone)} had gone since the count.`);
    running = false;
    close.textContent = "Close";
    close.focus();
  }

  const content = form(dryRun,
    reason !== undefined && h("p", { class: "muted" }, reason ? ["With the reason ", h("code", {}, reason)] : "Those without a reason"),
    options, status, progress, failure, div("buttons", recount, close, confirm.element));
  const dialog = modal(`${verb} ${sequence ? `message ${sequence} of ` : ""}${path}`, content);
  const opened = location.hash;
  dialog.addEventListener("close", () => {
    work.abort();
    if (started && location.hash === opened) reload();
  });
  // A stray Enter must not confirm.
  close.focus();
  content.requestSubmit();
}
