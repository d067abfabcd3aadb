// The dialogs that add, edit and delete a rule. Each calls done once the change is stored.
import { call, get, Refusal } from "./api.js";
import { conflictGuard } from "./consent.js";
import { ask, askToDestroy } from "./dialog.js";
import { div, h } from "./dom.js";
import { describe, differingParts, parts, ruleForm } from "./ruleform.js";
import { field, input } from "./widgets.js";

/** @import { Rule } from "./types.js" */

/** @param {Rule} rule */
export const takesEverything = ({ sql }) => sql?.replaceAll(" ", "") === "1=1";

/** @param {string} path @param {string | undefined} name */
const findRule = (path, name) => get("rule", { path, name }).catch((error) => {
  if (!(error instanceof Refusal && error.status === 404)) throw error;
});

/** @param {string} path @param {Rule | undefined} catchAll A rule of the subscription that takes every message. @param {() => unknown} done */
export function addRule(path, catchAll, done) {
  const name = input({ required: true });
  const editor = ruleForm({});
  const warning = catchAll && div("notice warn", `The rule ${catchAll.name} takes every message, so a new rule narrows nothing until you delete it. `,
    "A new rule with an action gives a second copy of what it matches.");
  ask("New rule", [warning, field("Name", name), editor.fields], "Save", () => call("POST", "rule", { path }, { ...editor.read(), name: name.value.trim() }).then(done));
}

/** A part that the user left alone keeps whatever it holds by now. One that someone else changed too needs consent. @param {string} path @param {Rule} seen @param {() => unknown} done */
export function editRule(path, seen, done) {
  const { name } = seen;
  const editor = ruleForm(seen);
  const conflict = conflictGuard();
  ask(`Edit the rule ${name}`, [editor.fields, conflict.element], "Save", async () => {
    const [mine, edited] = [editor.read(), editor.editedParts()];
    const current = await findRule(path, name);
    if (!current) {
      conflict.requireConsent("", h("p", {}, "The rule has been deleted."));
      return call("POST", "rule", { path }, { ...mine, name }).then(done);
    }
    const contested = differingParts(seen, current).filter((part) => edited.includes(part));
    if (contested.length > 0) {
      conflict.requireConsent(current.etag ?? "", contested.map((part) => h("p", {}, `The ${part} is now `, h("code", {}, describe[part](current) || "empty"))));
    }
    return call("PUT", "rule", { path, etag: current.etag }, Object.assign({}, current, ...edited.map((part) => parts[part](mine)))).then(done);
  });
}

/** @param {string} path @param {Rule} rule @param {boolean} isLast @param {() => unknown} done */
export function deleteRule(path, rule, isLast, done) {
  const effect = isLast ? "It is the only rule, so the subscription will receive nothing." : "Messages that only this rule matches will no longer reach the subscription.";
  askToDestroy(`Delete the rule ${rule.name}?`, [h("p", {}, h("code", {}, describe.filter(rule))), h("p", {}, effect)], "Delete",
    () => call("DELETE", "rule", { path, name: rule.name, etag: rule.etag }).then(done));
}
