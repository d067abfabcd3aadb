// Redrive and purge: count in a dry run, confirm, then go step by step and show the progress.
import { call, Refusal } from "./api.js";
import { div, fill, h, reload } from "./dom.js";
import { count, plural } from "./format.js";
import { button, field, form, input, modal, sleep } from "./widgets.js";

/**
 * @import { SweepStep } from "./types.js"
 * @typedef {{action: "redrive" | "purge", dryRun: boolean, from?: number, through?: number, most?: number, where: string, reason?: string}} Request
 * @typedef {{selected: number, skipped: number, through: number}} Tally
 */

const mostRetries = 30;

/** A step is safe to repeat, so it outlasts a failover. @param {string} path @param {Request} request @param {AbortSignal} wanted */
async function step(path, request, wanted) {
  for (let retries = 0; ; retries++) {
    try {
      return /** @type {SweepStep} */ (await call("POST", "sweep", { path }, request));
    } catch (error) {
      if (!(error instanceof Refusal && error.passing) || retries === mostRetries || wanted.aborted) throw error;
      await sleep(1000);
    }
  }
}

/** @param {string} path @param {Request} request @param {number} rate A second, or 0. @param {AbortSignal} wanted @param {(tally: Tally) => void} report */
async function run(path, request, rate, wanted, report) {
  const tally = { selected: 0, skipped: 0, through: 0 };
  for (let next = { ...request, most: Math.ceil(rate / 5) }; !wanted.aborted;) {
    const began = performance.now();
    const answer = await step(path, next, wanted);
    tally.selected += answer.selected;
    tally.skipped += answer.skipped;
    tally.through = answer.through;
    report(tally);
    if (answer.done) break;
    next = { ...next, from: answer.next, through: answer.through };
    if (rate) await sleep((1000 * answer.selected) / rate - (performance.now() - began));
  }
  return tally;
}

/** @param {{action: "redrive" | "purge", path: string, reason?: string, sequence?: number}} target */
export function sweep({ action, path, reason, sequence }) {
  const [verb, past] = action === "redrive" ? ["Redrive", "Redrove"] : [sequence ? "Delete" : "Purge", "Deleted"];
  const where = input({ class: "code", placeholder: "region = 'eu'", oninput: forget });
  const rate = input({ type: "number", min: 1, placeholder: "No limit" });
  const options = h("fieldset", { class: "grid", hidden: Boolean(sequence) },
    field("Only messages that match", where, "An SQL filter. Optional."), action === "redrive" && field("Messages a second", rate));
  const status = h("p", { class: "tally", role: "status" });
  const progress = h("progress", { hidden: true, "aria-label": "Progress" });
  const submit = h("button");
  const close = button("Cancel", () => dialog.close());
  let work = new AbortController();
  /** What the user is asked to confirm. @type {Tally | undefined} */
  let counted;
  let started = false;

  /** @param {Tally} tally */
  const leftAlone = ({ skipped }) => (skipped ? ` ${count(skipped)} more ${skipped === 1 ? "is" : "are"} locked or cannot be placed, and will stay.` : "");

  function forget() {
    work.abort();
    counted = undefined;
    Object.assign(submit, { textContent: "Count", className: "", disabled: false });
    fill(status, "Count the matching messages first.");
  }

  async function dryRun() {
    const { signal } = (work = new AbortController());
    const tally = await run(path, { action, dryRun: true, from: sequence, through: sequence, where: where.value.trim(), reason }, 0, signal,
      ({ selected }) => signal.aborted || fill(status, `Counting: ${count(selected)} so far`));
    if (signal.aborted) return;
    counted = tally;
    const fate = action === "redrive" ? "will go back to be delivered again" : "will be deleted for good";
    fill(status, tally.selected ? [h("strong", {}, plural(tally.selected, "message")), ` ${fate}.`] : "No message is selected.", leftAlone(tally));
    Object.assign(submit, { textContent: `${verb} ${plural(tally.selected, "message")}`, className: action === "redrive" ? "primary" : "destroy", disabled: !tally.selected });
  }

  /** Messages sent after the count lie beyond through, and are left alone. @param {Tally} confirmed */
  async function act({ selected: total, through }) {
    started = options.disabled = submit.hidden = true;
    Object.assign(progress, { hidden: false, max: total, value: 0 });
    close.textContent = "Stop";
    close.focus();
    try {
      const tally = await run(path, { action, dryRun: false, from: sequence, through, where: where.value.trim(), reason }, Number(rate.value), work.signal, ({ selected }) => {
        progress.value = selected;
        fill(status, `${count(selected)} of ${count(total)}. Keep this page open.`);
      });
      progress.value = total;
      fill(status, h("strong", {}, `${past} ${plural(tally.selected, "message")}.`), leftAlone(tally));
    } finally {
      close.textContent = "Close";
    }
  }

  const content = form(() => (counted ? act(counted) : dryRun()),
    reason !== undefined && h("p", { class: "muted" }, reason ? ["With the reason ", h("code", {}, reason)] : "Those without a reason"),
    options, status, progress, div("buttons", close, submit));
  const dialog = modal(`${verb} ${sequence ? `message ${sequence} of ` : ""}${path}`, content);
  const opened = location.hash;
  dialog.addEventListener("close", () => {
    work.abort();
    if (started && location.hash === opened) reload();
  });
  // A stray Enter must not confirm.
  close.focus();
  forget();
  content.requestSubmit();
}
