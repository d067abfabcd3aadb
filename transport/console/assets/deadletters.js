// An entity's dead letters, grouped by their reasons.
import { pageState } from "./address.js";
import { get, may } from "./api.js";
import { criteriaOf, criterionNames, isSearch } from "./criteria.js";
import { div, h, patch, route, span } from "./dom.js";
import { count, plural, time } from "./format.js";
import { messageBrowser } from "./messages.js";
import { pathIn } from "./paths.js";
import { poll } from "./poll.js";
import { pacer } from "./search.js";
import { sweep } from "./sweep.js";
import { button, card, table } from "./widgets.js";

/**
 * @import { Reason } from "./types.js"
 * @typedef {{reasons: Map<string, Reason>, total: number, next: number, done: boolean}} Groups
 */

/** A receiver may put an id into every reason. */
const mostReasons = 20;
const mostCounted = 200;
/** A long reason is shown as its start and one stretch of this length. */
const stretch = 60;

/** @param {string} a @param {string} b */
function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** Cuts a long reason down to its start and the place where it parts from the most similar one. @param {string} reason @param {Reason[]} all */
function shorten(reason, all) {
  if (reason.length <= 2 * stretch) return reason;
  const parting = Math.max(0, ...all.map((other) => (other.reason === reason ? 0 : sharedLength(reason, other.reason))));
  const from = Math.min(Math.max(stretch, parting - stretch / 2), reason.length - stretch);
  return `${reason.slice(0, stretch)}${from > stretch ? " … " : ""}${reason.slice(from, from + stretch).trimEnd()}${from + stretch < reason.length ? "…" : ""}`;
}

/** Counts the next stretch of the queue in. @param {string} path @param {Groups} groups @param {AbortSignal} wanted */
async function countOn(path, groups, wanted) {
  const { reasons, others, next, done } = await get("reasons", { path, from: groups.next }, wanted);
  Object.assign(groups, { next, done, total: reasons.reduce((sum, found) => sum + found.count, groups.total + others) });
  for (const found of reasons) {
    const known = groups.reasons.get(found.reason);
    if (known) known.count += found.count;
    else if (groups.reasons.size < mostCounted) groups.reasons.set(found.reason, found);
  }
}

/** @param {string} entity @param {AbortSignal} open @param {"dead-letters" | "transfer"} tab The transfer dead-letter queue cannot be redriven. */
export function deadLettersTab(entity, open, tab) {
  const path = pathIn(entity, tab);
  const state = pageState(open, [...criterionNames], followSearch);
  const list = div("reasons listing");
  const pace = pacer();
  /** @type {Groups | undefined} */
  let shown;
  let countedAt = "";

  /** @param {string} suffix @param {() => import("./criteria.js").Criteria} criteria */
  const actions = (suffix, criteria) => may("Manage", path) && [
    tab === "dead-letters" && button(`Redrive${suffix}…`, () => sweep({ action: "redrive", path, criteria: criteria() })),
    button(`Purge${suffix}…`, () => sweep({ action: "purge", path, criteria: criteria() }), "danger"),
  ];
  const all = h("div", { class: "actions", hidden: true }, actions(" all", () => ({})));
  const these = div("actions", actions(" these", () => criteriaOf(state)));

  function followSearch() {
    these.hidden = !isSearch(criteriaOf(state));
    if (shown) draw(shown);
  }

  /** @param {Groups} groups */
  function draw({ reasons, total, done }) {
    const largest = [...reasons.values()].sort((a, b) => b.count - a.count).slice(0, mostReasons);
    const others = total - largest.reduce((sum, row) => sum + row.count, 0);
    const notes = done ? [others > 0 && `${plural(others, "message")} with other reasons.`, countedAt && `Counted at ${time(countedAt)}.`] : [`Counting: ${count(total)} so far`];
    all.hidden = total === 0;
    patch(list, table([
      ["Reason", "long title", ({ reason }) => h("a", {
        class: "name", title: reason, href: route("entity", { path: entity, tab, reason }), "aria-current": reason === state.get("reason") && "true",
      }, shorten(reason, largest) || span("muted", "No reason given"))],
      ["First description", "wide muted optional", (row) => h("span", { title: row.description }, row.description)],
      ["First enqueued", "muted optional", (row) => time(row.enqueuedTime)],
      ["Messages", "number", (row) => [h("progress", { class: "share optional", max: total, value: row.count, "aria-hidden": "true" }), span("amount", count(row.count))]],
      ["", "number", (row) => div("actions small", actions("", () => ({ reason: row.reason })))],
    ], largest, (row) => row.reason, "There are no dead letters."),
    notes.some(Boolean) && h("footer", { class: "muted" }, notes.filter(Boolean).join(" ")));
  }

  const notice = poll(open, async (wanted, progressed) => {
    if (!pace.start()) return;
    // The first count is shown as it grows. A later one takes its place only when it is complete.
    const first = !shown?.done;
    /** @type {Groups} */
    const groups = { reasons: new Map(), total: 0, next: 0, done: false };
    for (let requests = 1; !groups.done; requests++) {
      await countOn(path, groups, wanted);
      progressed();
      if (groups.done) {
        pace.finish(requests);
        countedAt = requests > 1 ? new Date().toISOString() : "";
      }
      if (first || groups.done) draw((shown = groups));
    }
  }, 2000);

  followSearch();
  return [card("By reason", div("results", notice, list), all), ...messageBrowser(path, open, { title: "Dead letters", none: "There are no dead letters", actions: () => these })];
}
