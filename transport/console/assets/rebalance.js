// Shows the moves that would even out the nodes and, once confirmed, keeps asking for the next ones.
import { call } from "./api.js";
import { confirmButton, modal } from "./dialog.js";
import { div, fill, h, patch } from "./dom.js";
import { plural } from "./format.js";
import { poll } from "./poll.js";
import { button } from "./widgets.js";

/** @import { Move, Moves } from "./types.js" */

/** @param {Move} move */
function describe({ namespace, from, to }) {
  if (from && to) return `${namespace}: from ${from} to ${to}`;
  return to ? `${namespace}: a new copy on ${to}` : `${namespace}: its copy on ${from} goes`;
}

/** @param {string} title @param {string[]} lines */
const section = (title, lines) => lines.length > 0 && div("", h("h3", {}, title), h("ul", { class: "moves" }, lines.map((line) => h("li", {}, line))));

/** @param {() => unknown} done */
export function rebalance(done) {
  const open = new AbortController();
  const status = h("p", { role: "status" }, "Planning…");
  const moves = div("slot stack");
  const close = button("Cancel", () => dialog.close());
  const confirm = confirmButton("Rebalance", "primary", () => {
    phase = "moving";
    confirm.withdraw();
    close.textContent = "Stop";
    close.focus();
    void notice.now();
  });
  /** @type {"planning" | "offered" | "moving" | "finished"} */
  let phase = "planning";

  const notice = poll(open.signal, async (wanted) => {
    if (phase === "finished") return;
    const { moving, planned, waiting } = /** @type {Moves} */ (await call("POST", "rebalance", { dryRun: String(phase !== "moving") }, undefined, wanted));
    const left = moving.length + planned.length;
    patch(moves, section("Moving now", moving.map(describe)), section("To move", planned.map(describe)), section("Cannot move now", waiting));
    if (left === 0) {
      fill(status, phase === "moving" ? "All moves have finished." : "There is nothing to move.");
      [phase, confirm.element.hidden, close.textContent] = ["finished", true, "Close"];
    } else if (phase === "moving") {
      patch(status, `${plural(left, "move")} to go. Keep this page in view. If you stop, those that have begun still finish.`);
    } else {
      patch(status, `${plural(left, "move")} will even out the nodes.`);
      if (phase === "planning") confirm.offer();
      phase = "offered";
    }
  });

  const dialog = modal("Rebalance the namespaces", div("stack", notice, status, moves, div("buttons", close, confirm.element)));
  dialog.addEventListener("close", () => {
    open.abort();
    done();
  });
}
