// The list of a subscription's rules.
import { pageState } from "./address.js";
import { get, may } from "./api.js";
import { div, fill, h, patch } from "./dom.js";
import { count } from "./format.js";
import { poll } from "./poll.js";
import { addRule, deleteRule, editRule, takesEverything } from "./rulechanges.js";
import { describe } from "./ruleform.js";
import { trial } from "./trial.js";
import { badge, button, card, pageTurner, table } from "./widgets.js";

/** @import { Rule } from "./types.js" */

const pageSize = 50;

/** @param {string} path @param {AbortSignal} open */
export function rulesTab(path, open) {
  const manages = may("Manage", path);
  const list = div("listing");
  const pages = pageTurner();
  const bench = div("slot");
  const state = pageState(open, ["skip"], () => notice.now());
  const adder = button("New rule", () => addRule(path, catchAll, notice.now));
  /** @type {Rule | undefined} */
  let catchAll;
  let isSingle = false;

  /** @param {Rule} rule */
  function tryRule(rule) {
    fill(bench, card(`Try ${rule.name}`, trial(rule)));
    bench.querySelector("select")?.focus();
  }

  /** @param {Rule} rule */
  const actions = (rule) => div("actions small", button("Try", () => tryRule(rule)),
    manages && [button("Edit", () => editRule(path, rule, notice.now)), button("Delete…", () => deleteRule(path, rule, isSingle, notice.now), "danger")]);

  const notice = poll(open, async (wanted) => {
    const skip = state.number("skip");
    const { rules } = await get("rules", { path, skip, top: pageSize + 1 }, wanted);
    if (skip > 0 && rules.length === 0) return state.replace({ skip: undefined });
    // $Default comes first by name, so a later page has to remember it.
    catchAll = rules.find(takesEverything) ?? (skip > 0 ? catchAll : undefined);
    isSingle = skip + rules.length === 1;
    patch(list,
      catchAll && !isSingle && div("notice warn", `${catchAll.name} takes every message, whatever the other rules say.`),
      table([
        ["Name", "name title", (rule) => rule.name],
        ["Filter", "long", (rule) => [rule.correlation && badge("Correlation"), h("code", {}, describe.filter(rule))]],
        ["Action", "long", (rule) => rule.action && h("code", {}, describe.action(rule))],
        ["", "number", actions],
      ], rules.slice(0, pageSize), (rule) => `${rule.name} ${rule.etag}`, "With no rule, this subscription receives nothing."));
    const more = rules.length > pageSize;
    pages.showSkipping(more || skip > 0 ? `From ${count(skip + 1)}` : "", state, skip, pageSize, more);
    adder.hidden = !manages;
  }, 2000);

  adder.hidden = true;
  return [notice, card("Rules", [list, pages.element], adder), bench];
}
