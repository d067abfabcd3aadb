// The dialog of a purge, a redrive or a replay: count, confirm, then act with progress and Stop.
import { confirmButton, modal } from "./dialog.js";
import { div, fill, h, patch, reload } from "./dom.js";
import { count, plural } from "./format.js";
import { placeOf } from "./paths.js";
import { sweepOptions } from "./sweepoptions.js";
import { sweeper } from "./sweepsteps.js";
import { form, problem, toast } from "./widgets.js";

/** @import { Counted, Job, Tally } from "./sweepsteps.js" */

const wordings = {
  Purge: { past: "Deleted", fate: "will be deleted for good" },
  Delete: { past: "Deleted", fate: "will be deleted for good" },
  Redrive: { past: "Redrove", fate: "will go back to be delivered again" },
  Replay: { past: "Replayed", fate: "will be copied from the archive" },
};

/** @param {number} skipped */
const leftAlone = (skipped) => skipped > 0 && ` ${count(skipped)} more ${skipped === 1 ? "is" : "are"} locked or cannot be placed, and will stay.`;

/** @param {import("./sweepoptions.js").Target} target */
export function sweep(target) {
  const { action, path, sequence } = target;
  const { entity, tab } = placeOf(path);
  const verb = action === "purge" ? (sequence ? "Delete" : "Purge") : tab === "archive" ? "Replay" : "Redrive";
  const { past, fate } = wordings[verb];
  const options = sweepOptions(target, forget);
  const status = h("p", { class: "tally", role: "status" });
  const progress = h("progress", { hidden: true, "aria-label": "Progress" });
  const trouble = div("slot");
  // Enter in a field presses this button, which only ever counts.
  const recount = h("button", { class: "apart" }, "Count");
  const confirm = confirmButton(verb, action === "redrive" ? "primary" : "destroy", act);
  const close = h("button", { type: "button", onclick: stopOrClose }, "Cancel");
  let work = new AbortController();
  /** What the user is asked to confirm. @type {Counted & {job: Job} | undefined} */
  let counted;
  /** @type {"counting" | "running" | "ended"} */
  let phase = "counting";

  /** @param {string} words */
  const warn = (words) => patch(trouble, words && h("div", { class: "notice warn", role: "alert" }, words));

  /** This button takes the place of the one that confirms, and then of Stop, so the end of a double click on those lands on it. @param {MouseEvent} event */
  function stopOrClose(event) {
    if (event.detail > 1) return;
    if (phase === "running") work.abort();
    else dialog.close();
  }

  function forget() {
    work.abort();
    work = new AbortController();
    counted = undefined;
    confirm.withdraw(verb);
    warn("");
    fill(status, "Count the matching messages first.");
  }

  async function dryRun() {
    forget();
    const { signal } = work;
    /** @type {Job} */
    const job = verb === "Replay" ? { action, to: options.to(), replayId: crypto.randomUUID() } : { action };
    try {
      counted = { job, ...(await sweeper(path, signal, warn).count(job, options.choice(), (selected) => fill(status, `Counting: ${count(selected)} so far`))) };
    } catch (error) {
      if (signal.aborted) return;
      warn("");
      throw error;
    }
    const { selected, skipped } = counted;
    const archived = tab === "archive" ? 0 : counted.archived;
    if (archived) options.offerToKeepArchive();
    fill(status, selected ? [h("strong", {}, plural(selected, "message")), ` ${fate}${job.replayId ? ` to ${job.to ?? entity}` : ""}.`] : "No message is selected.",
      archived > 0 && ` Of those, ${count(archived)} ${archived === 1 ? "is" : "are"} in the archive.`, leftAlone(skipped));
    if (selected) confirm.offer(`${verb} ${plural(selected, "message")}`);
  }

  async function act() {
    if (!counted || !content.reportValidity()) return;
    const { job, selected: total, skipped, selections } = counted;
    /** @type {Tally} */
    const tally = { selected: 0, skipped, gone: 0, certainty: "exact" };
    phase = "running";
    options.element.disabled = recount.hidden = confirm.element.hidden = true;
    confirm.withdraw();
    Object.assign(progress, { hidden: false, max: total });
    close.textContent = "Stop";
    close.focus();
    function report() {
      progress.value = tally.selected + tally.gone + tally.skipped - skipped;
      fill(status, `${count(tally.selected)} of ${count(total)}. Keep this page open.`);
    }
    report();
    const failure = await sweeper(path, work.signal, warn).act(job, selections, options.rate(), tally, report).catch((error) => error);
    end(tally, total, failure);
  }

  /** @param {Tally} tally @param {number} total @param {unknown} failure */
  function end({ selected, skipped, gone, certainty }, total, failure) {
    const stopped = Boolean(failure) && work.signal.aborted;
    const result = `${stopped ? "Stopped. " : ""}${past} ${certainty === "exact" ? "" : `${certainty} `}${failure ? `${count(selected)} of ${plural(total, "message")}` : plural(selected, "message")}.`;
    fill(status, h("strong", {}, result), certainty === "at least" && " The last step got no answer, and may have taken effect.",
      leftAlone(skipped), gone > 0 && ` Another ${count(gone)} had gone since the count.`);
    fill(trouble, Boolean(failure) && !stopped && problem(failure));
    phase = "ended";
    close.textContent = "Close";
    // Leaving the page closes the dialog, and stops the work.
    if (!dialog.open) toast(result);
  }

  const content = form(dryRun, options.element, status, progress, trouble, div("buttons", recount, close, confirm.element));
  const dialog = modal(`${verb} ${sequence ? `message ${sequence} of ` : ""}${path}`, content);
  const opened = location.hash;
  dialog.addEventListener("keydown", (event) => event.key === "Escape" && phase === "running" && event.preventDefault());
  dialog.addEventListener("close", () => {
    work.abort();
    if (phase !== "counting" && location.hash === opened) reload();
  });
  // A stray Enter must not confirm.
  close.focus();
  // Nothing that is wider than the user's search is offered until they ask for it.
  if (options.isWider) forget();
  else content.requestSubmit();
}
