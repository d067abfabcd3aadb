// Looks for a message in every entity that the user may read.
import { pageState } from "./address.js";
import { user } from "./api.js";
import { criteriaOf, criterionNames, isSearch, searchForm } from "./criteria.js";
import { div, fill, h, patch, route, span } from "./dom.js";
import { count, plural, time } from "./format.js";
import { placeOf } from "./paths.js";
import { runSearch } from "./search.js";
import { summary } from "./summary.js";
import { badge, empty, field, heading, input, table } from "./widgets.js";

/** @import { Message } from "./types.js" */

const mostShown = 200;
const subQueues = { messages: undefined, "dead-letters": ["Dead letters", "bad"], transfer: ["Transfer dead letters", "bad"], archive: ["Archive", ""] };

/** Where a message is, as a link to it. @param {Message} message */
function whereabouts({ entity: path, sequenceNumber }) {
  const { entity, tab } = placeOf(path);
  const subQueue = subQueues[tab];
  return [
    div("", h("a", { class: "name row", href: route("entity", { path: entity, tab, from: sequenceNumber, message: sequenceNumber }) }, entity.replace(/\/Subscriptions\//i, " / "))),
    div("muted", subQueue && badge(subQueue[0], subQueue[1]), `No. ${sequenceNumber}`),
  ];
}

/** @param {import("./search.js").Found} found */
const resultList = ({ messages, finished }) => [
  table([
    ["Where", "long title", whereabouts],
    ["Message", "wide plain", (message) => summary(message, placeOf(message.entity).tab === "messages")],
    ["Enqueued", "muted optional", (message) => time(message.enqueuedTime)],
    ["Deliveries", "number muted optional", ({ deliveryCount = 0 }) => count(deliveryCount)],
  ], messages.slice(0, mostShown), ({ entity, sequenceNumber }) => `${entity} ${sequenceNumber}`,
  finished ? "No message matches. One that was completed is found only if its entity has an archive." : "Nothing was found so far."),
  finished && messages.length > 0 && h("footer", { class: "muted" },
    messages.length > mostShown ? `These are the first ${mostShown}. Narrow the search to see the others.` : `Found ${plural(messages.length, "message")}.`),
];

/** @type {import("./app.js").Page} */
export function findPage(_query, open) {
  const state = pageState(open, [...criterionNames, "in"], load);
  const scope = input({ placeholder: user().scope || "Every entity" });
  const conditions = searchForm({ first: ["messageId", "correlationId", "contains", "where"], extra: field("Only in the entity", scope) }, (criteria) => {
    const step = { ...criteria, in: scope.value.trim() || undefined };
    if (state.link(step) === state.link({})) load();
    else state.set(step);
  });
  const results = div("card results");
  let searching = new AbortController();

  function load() {
    searching.abort();
    searching = new AbortController();
    const criteria = criteriaOf(state);
    const list = div("listing");
    scope.value = state.get("in") ?? "";
    conditions.show(criteria, scope.value && `In: ${scope.value}`);
    if (!isSearch(criteria)) return fill(results, empty("Give an id, some text or a filter to see where each copy of a message is."));
    fill(results, runSearch(AbortSignal.any([open, searching.signal]), "find", { ...criteria, path: scope.value || user().scope || undefined }, mostShown + 1,
      (found) => patch(list, found && resultList(found))), list);
  }

  load();
  return [heading("Find a message", span("muted", "Nothing is locked or changed")), conditions.element, results];
}
