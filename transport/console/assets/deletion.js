// The dialog for deleting something that holds messages. It deletes no more than it has shown.
import { Refusal } from "./api.js";
import { ask, confirmButton } from "./dialog.js";
import { fill, h } from "./dom.js";
import { explain } from "./format.js";
import { button, field, input } from "./widgets.js";

/**
 * @typedef {import("./dom.js").Query} Limits The most that the user agrees to lose.
 * @param {object} what
 * @param {string} what.name @param {string} what.kind
 * @param {() => Promise<{limits: Limits, loss: import("./dom.js").Child}>} what.count
 * @param {(limits: Limits) => Promise<unknown>} what.remove Is refused with 409 if there is more by then.
 */
export function askToDelete({ name, kind, count, remove }) {
  const typed = input({ required: true });
  const loss = h("div", { class: "stack", role: "status" });
  const confirm = confirmButton(`Delete ${kind}`, "destroy");
  // Something that is still being filled would otherwise outgrow every count.
  const anyway = input({ type: "checkbox" });
  const anywayLabel = h("label", { class: "check", hidden: true }, anyway, "Also delete the messages that arrive from now on");
  /** @type {Limits | undefined} */
  let limits;

  async function countAfresh() {
    confirm.withdraw();
    fill(loss, "Counting…");
    try {
      const counted = await count();
      limits = counted.limits;
      fill(loss, counted.loss);
      confirm.offer();
    } catch (error) {
      fill(loss, h("p", { class: "notice bad" }, explain(error)), h("p", {}, button("Count again", countAfresh)));
    }
  }

  ask(`Delete ${name}?`, [loss, field(`Type ${name} to confirm`, typed), anywayLabel], confirm.element, async () => {
    if (!limits || typed.value.trim().toLowerCase() !== name.toLowerCase()) throw new Error("That is not its name.");
    try {
      await remove(anyway.checked ? { ...limits, messages: undefined } : limits);
    } catch (error) {
      if (error instanceof Refusal && error.status === 409) {
        // The name must be typed again, so that one more press does not agree to a count that was never read.
        typed.value = "";
        anywayLabel.hidden = false;
        await countAfresh();
      }
      throw error;
    }
  });
  void countAfresh();
}
