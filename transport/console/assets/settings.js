// Edits an entity's settings. Only what the user changed is sent, and only over the values that they have seen.
import { call, get, may } from "./api.js";
import { deleteEntity } from "./deleteentity.js";
import { askToDestroy } from "./dialog.js";
import { div, h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { poll } from "./poll.js";
import { settingsForm, valuesOf } from "./settingsform.js";
import { button, card, form, toast } from "./widgets.js";

/** @import { Entity, Plan } from "./types.js" */

/** @param {string} value */
const shown = (value) => (value ? h("code", {}, value) : "empty");

/** @param {Entity} entity @param {AbortSignal} open */
export function settingsTab({ path, kind, settings }, open) {
  const manages = may("Manage", path);
  const editor = settingsForm(kind, settings, { exists: true, readOnly: !manages });
  /** @param {AbortSignal} [wanted] */
  const refresh = async (wanted) => editor.follow((await get("entity", { path }, wanted)).settings);
  const notice = poll(open, refresh, 2000);

  async function save() {
    await refresh(open);
    const edits = editor.edits();
    if (edits.length === 0) return toast("These are the stored settings already.");
    const change = { settings: valuesOf(edits, "typed"), expected: valuesOf(edits, "stored") };
    const { changes: [planned], riskDigest } = /** @type {Plan} */ (await call("POST", "plan-update", { path }, change, open));
    async function store() {
      const saved = /** @type {Entity} */ (await call("PATCH", "entity", { path, riskDigest }, change));
      editor.follow(saved.settings, edits);
      // An answer that is on its way could bring the old values back.
      void notice.now();
      toast("Settings saved.");
    }
    const overwritten = edits.flatMap(({ name, typed, theirs }) => (theirs === undefined ? []
      : h("li", {}, `${words(name)} was changed to `, shown(theirs), " while you were editing. Yours is ", shown(typed), ".")));
    const risks = (planned?.risks ?? []).map(({ setting, effect }) => h("li", {}, `${words(setting)}: ${effect}.`));
    if (overwritten.length + risks.length === 0) return store();
    askToDestroy(overwritten.length > 0 ? "Replace someone else's change?" : "This change can lose messages", [
      h("ul", {}, overwritten, risks),
      risks.length > 0 && h("p", {}, `${path} holds ${plural(planned.messages ?? 0, "message")} now${planned.archived ? `, and ${count(planned.archived)} in its archive` : ""}.`),
    ], "Save anyway", store);
  }

  return [notice, card("Settings",
    form(save, editor.common, editor.others, editor.switches, manages && div("buttons", h("button", { class: "primary" }, "Save"))),
    manages && button(`Delete ${kind}…`, () => deleteEntity(path, kind), "danger"))];
}
