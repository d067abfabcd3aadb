import { get, may } from "./api.js";
import { div, fill, h, patch, route, span } from "./dom.js";
import { count, plural, time } from "./format.js";
import { messageBrowser } from "./messages.js";
import { sweep } from "./sweep.js";
import { button, card, problem, table } from "./widgets.js";

/** A receiver may put an id into every reason. */
const mostReasons = 20;
const mostCounted = 200;

/**
 * @param {string} entity @param {URLSearchParams} query @param {AbortSignal} open
 * @param {boolean} [transfer] Shows the transfer dead-letter queue, which cannot be redriven.
 */
export function deadLettersTab(entity, query, open, transfer = false) {
  const path = `${entity}${transfer ? "/$Transfer" : ""}/$DeadLetterQueue`;
  const groups = div("");
  const all = div("actions");
  const browser = div("slot");

  /** @param {string} suffix @param {string} [reason] */
  const actions = (suffix, reason) => may("Manage", path) && [
    !transfer && button(`Redrive${suffix}…`, () => sweep({ action: "redrive", path, reason })),
    button(`Purge${suffix}…`, () => sweep({ action: "purge", path, reason }), "danger"),
  ];

  async function group() {
    /** @type {Map<string, import("./types.js").Reason>} */
    const reasons = new Map();
    let total = 0;
    for (let from = 0, done = false; !done && !open.aborted;) {
      const step = await get("reasons", { path, from });
      ({ next: from, done } = step);
      total += step.others;
      for (const found of step.reasons) {
        const known = reasons.get(found.reason);
        total += found.count;
        if (known) known.count += found.count;
        else if (reasons.size < mostCounted) reasons.set(found.reason, found);
      }
      const largest = [...reasons.values()].sort((a, b) => b.count - a.count).slice(0, mostReasons);
      const others = total - largest.reduce((sum, row) => sum + row.count, 0);
      patch(groups, table([
        ["Reason", "half", (row) => h("a", { class: "name", title: row.reason, href: route("entity", { path: entity, tab: query.get("tab") ?? "", from: row.sequenceNumber }) },
          row.reason || span("muted", "No reason given"))],
        ["First description", "wide muted", (row) => h("span", { title: row.description }, row.description)],
        ["First enqueued", "muted", (row) => time(row.enqueuedTime)],
        ["Messages", "number", (row) => [h("meter", { max: total, value: row.count, "aria-hidden": "true" }), span("amount", count(row.count))]],
        ["", "number", (row) => div("actions small", actions("", row.reason))],
      ], largest, (row) => row.reason, "There are no dead letters."),
      (!done || others > 0) && h("footer", { class: "muted" }, done ? `${plural(others, "message")} with other reasons` : `Counting: ${count(total)} so far`));
      if (total > 0 && !browser.hasChildNodes()) {
        fill(all, actions(" all"));
        fill(browser, messageBrowser(path, query, open));
      }
    }
  }

  group().catch((error) => fill(groups, problem(error)));
  return [card("By reason", groups, all), browser];
}
