// Browses and searches the messages of one queue, subscription or sub-queue. That locks nothing and counts no delivery.
import { pageState } from "./address.js";
import { may } from "./api.js";
import { criteriaOf, criterionNames, isSearch, searchForm } from "./criteria.js";
import { div, fill, h, patch } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { placeOf } from "./paths.js";
import { messageReader } from "./reader.js";
import { runSearch } from "./search.js";
import { summary } from "./summary.js";
import { sweep } from "./sweep.js";
import { button, card, field, input, pageTurner, table } from "./widgets.js";

/**
 * @import { Message } from "./types.js"
 * @typedef {[title: string, style: string, cell: (message: Message) => import("./dom.js").Child]} Column
 * @typedef {object} Kind What differs between an entity's own messages, its dead letters and its archive.
 * @property {string} title
 * @property {string} none Says that there are no messages.
 * @property {Column[]} [columns] Follow the number and the summary.
 * @property {import("./criteria.js").Name[]} [without] Conditions that make no sense here.
 * @property {(criteria: () => import("./criteria.js").Criteria) => import("./dom.js").Child} [actions]
 */

const pageSize = 25;
/** The address remembers where so many earlier pages began. Before those, Previous leads to the first. */
const rememberedPages = 40;

/** @type {Column[]} */
const usualColumns = [
  ["Enqueued", "muted optional", (message) => time(message.enqueuedTime)],
  ["Size", "number muted optional", (message) => bytes(message.bodySize ?? 0)],
];

/** @param {string} path @param {AbortSignal} open @param {Kind} kind */
export function messageBrowser(path, open, { title, none, columns = usualColumns, without, actions }) {
  const place = pageState(open, [...criterionNames, "from", "before"], load);
  const choice = pageState(open, ["message"], read);
  const [results, list, reader, turner] = [div("results"), div(""), div("slot reader"), pageTurner()];
  const start = input({ type: "number", min: 1 });
  const conditions = searchForm({
    first: ["contains", "where", "messageId"], without, timed: placeOf(path).tab === "archive" ? "Archived" : "Enqueued", extra: field("From number", start),
  }, (criteria) => go({ ...criteria, from: start.value || undefined, before: undefined }));
  let [searching, reading] = [new AbortController(), new AbortController()];
  /** @type {Message[]} */
  let listed = [];
  /** The message in the reader. Until the user chooses one it is the first that was listed. */
  let chosen = 0;
  /** Whether the address that led here named a message, which is then brought into view. */
  let linked = choice.number("message") > 0;

  /** @param {import("./dom.js").Query} changes */
  function go(changes) {
    /** @type {typeof changes} */
    const step = { ...changes, message: undefined };
    if (place.link(step) === place.link({})) load();
    else place.set(step);
  }

  /** Only the chosen row is a tab stop, so that Tab reaches its buttons without choosing another. @param {Element} rows */
  function mark(rows) {
    const stop = listed.some(({ sequenceNumber }) => sequenceNumber === chosen) ? chosen : listed[0]?.sequenceNumber;
    for (const row of rows.querySelectorAll("tbody tr")) {
      const sequence = Number(row.getAttribute("data-key"));
      row.className = sequence === chosen ? "chosen" : "";
      row.querySelector("a")?.setAttribute("tabindex", sequence === stop ? "0" : "-1");
    }
    return rows;
  }

  function read() {
    const sequence = choice.number("message") || (listed[0]?.sequenceNumber ?? 0);
    if (sequence === chosen) return;
    chosen = sequence;
    reading.abort();
    reading = new AbortController();
    mark(list);
    fill(reader, chosen > 0 && messageReader(path, chosen, AbortSignal.any([open, reading.signal]), listed.find(({ sequenceNumber }) => sequenceNumber === chosen)));
  }

  /** On a narrow screen the reader is below the list. */
  function reveal() {
    if (reader.offsetTop > list.offsetTop + list.offsetHeight) reader.scrollIntoView();
  }

  /** @param {Message} message */
  const opener = ({ sequenceNumber: message }) =>
    h("a", { class: "row", href: choice.link({ message }), onfocus: () => choice.replace({ message }), onclick: reveal }, message);

  /** @param {boolean} more */
  function showPages(more) {
    const from = place.number("from");
    const before = place.get("before")?.split(".") ?? [];
    const [first, last] = [listed[0]?.sequenceNumber, listed.at(-1)?.sequenceNumber ?? 0];
    turner.show((from > 0 || more) && first ? `Numbers ${count(first)}–${count(last)}` : "",
      from > 0 && (() => go({ from: before.at(-1), before: before.slice(0, -1).join(".") || undefined })),
      more && (() => go({ from: last + 1, before: [...before, from].filter(Boolean).slice(-rememberedPages).join(".") || undefined })));
  }

  function load() {
    searching.abort();
    searching = new AbortController();
    const criteria = criteriaOf(place);
    const from = place.number("from");
    const whenEmpty = `${isSearch(criteria) ? "No message matches" : from ? "There are no messages" : none}${from ? ` from number ${count(from)} on` : ""}.`;
    let fresh = true;
    // Until the first answer, the rows are those of the search or page before.
    list.ariaBusy = "true";
    conditions.show(criteria);
    // Once it is in the address, the number is that of a page, and the next search starts from the first again.
    start.value = "";
    // One more than a page tells whether there is a next.
    fill(results, runSearch(AbortSignal.any([open, searching.signal]), "search", { path, ...criteria, from }, pageSize + 1, (found) => {
      list.ariaBusy = null;
      listed = found?.messages.slice(0, pageSize) ?? [];
      patch(list, found && mark(table([["No.", "", opener], ["Message", "wide", summary], ...columns],
        listed, ({ sequenceNumber }) => String(sequenceNumber), found.finished ? whenEmpty : "Nothing was found so far.")));
      showPages(listed.length < (found?.messages.length ?? 0));
      // The reader stays with its message while the list changes under it.
      if (fresh || !chosen) read();
      if (linked) reveal();
      fresh = linked = false;
    }), list);
  }

  load();
  read();
  return [conditions.element, div("browser", card(title, [results, turner.element], actions?.(() => criteriaOf(place))), reader)];
}

/** @param {string} path @param {AbortSignal} open */
export const messagesTab = (path, open) => messageBrowser(path, open, {
  title: "Messages", none: "There are no messages", without: ["reason"],
  actions: (criteria) => may("Manage", path) && button("Purge…", () => sweep({ action: "purge", path, criteria: criteria() }), "danger"),
});
