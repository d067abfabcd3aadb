// The list of entities. The node searches, sorts and pages, so its length does not matter here.
import { pageState } from "./address.js";
import { get, maySomewhere, user } from "./api.js";
import { createEntity } from "./createentity.js";
import { div, h, patch, route, span } from "./dom.js";
import { age, bytes, capital, count, plural } from "./format.js";
import { poll } from "./poll.js";
import { badge, button, card, field, figure, form, heading, input, pageTurner, searchBox, select, table } from "./widgets.js";

const pageSize = 50;

/** Splits a path into its queue or topic and, if it has one, its subscription. @param {string} path */
export const splitPath = (path) => path.split(/\/subscriptions\//i);

/** The list of all entities as it was last seen, with its search and page. */
let lastList = route("entities");

/** The address of the list that an entity belongs to. @param {string} path */
export function listAddress(path) {
  const [name, subscription] = splitPath(path);
  return subscription ? route("entity", { path: name, tab: "subscriptions" }) : lastList;
}

/** @param {import("./types.js").Counts} counts */
export const deadLetters = (counts) => counts.deadLettered + counts.transferDeadLettered;

/** @param {string} path */
export function entityLink(path) {
  const [name, subscription] = splitPath(path);
  return h("a", { class: "name", href: route("entity", { path }) }, subscription ? [span("muted", `${name} / `), subscription] : name);
}

/** @param {import("./types.js").Entity[]} entities @param {string} whenEmpty */
const entityTable = (entities, whenEmpty) => table([
  ["Name", "title long", (entity) => [entityLink(entity.path), entity.settings.Status !== "Active" && badge(String(entity.settings.Status), "warn")]],
  ["Kind", "muted plain", (entity) => capital(entity.kind)],
  ["Active", "number", (entity) => (entity.kind === "topic" ? "" : figure(entity.counts.active))],
  ["Scheduled", "number", (entity) => figure(entity.counts.scheduled)],
  ["Dead letters", "number", (entity) => figure(deadLetters(entity.counts), "bad")],
  ["Receivers", "number", (entity) => (entity.kind === "topic" ? "" : figure(entity.counts.receivers))],
  ["Oldest", "number muted", (entity) => entity.oldestMessage && age(entity.oldestMessage)],
  ["Size", "number muted", (entity) => bytes(entity.kind === "topic" ? entity.sizeInBytes : entity.counts.bytes)],
], entities, (entity) => entity.path, whenEmpty);

/** @param {AbortSignal} open @param {string} [topic] Lists only this topic's subscriptions. */
export function entityList(open, topic) {
  const search = searchBox("Search by name");
  const kind = select([["", "All kinds"], ["queue", "Queues"], ["topic", "Topics"], ["subscription", "Subscriptions"]], "", { "aria-label": "Kind" });
  const sort = select([["", "By name"], ["backlog", "Largest backlog"], ["active", "Most active"], ["deadLettered", "Most dead letters"], ["bytes", "Largest"]], "", { "aria-label": "Order" });
  const results = div("listing");
  const pages = pageTurner();
  const state = pageState(open, ["search", "kind", "sort", "skip"], () => {
    showChoice();
    void notice.now();
  });
  const choice = () => ({ search: state.get("search"), kind: state.get("kind"), sort: state.get("sort") });
  function showChoice() {
    search.value = state.get("search") ?? "";
    kind.value = state.get("kind") ?? "";
    sort.value = state.get("sort") ?? "";
  }

  const notice = poll(open, async (wanted) => {
    const skip = state.number("skip");
    if (!topic) lastList = state.link({});
    const { entities, total } = await get("entities", { ...choice(), path: topic, skip, top: pageSize }, wanted);
    if (skip > 0 && skip >= total) return state.replace({ skip: Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize || undefined });
    const nothing = search.value || kind.value ? "Nothing matches." : `There are no ${topic ? "subscriptions" : "queues or topics"} yet.`;
    patch(results, entityTable(entities, nothing));
    const range = total > entities.length ? `${count(skip + 1)}–${count(skip + entities.length)} of ${count(total)}` : plural(total, "entity", "entities");
    pages.showSkipping(total > 0 ? range : "", state, skip, pageSize, skip + pageSize < total);
  }, 2000);

  let typing = 0;
  function changed() {
    clearTimeout(typing);
    typing = setTimeout(() => state.replace({ search: search.value || undefined, kind: kind.value || undefined, sort: sort.value || undefined, skip: undefined }), 120);
  }

  showChoice();
  return [notice, div("card", h("header", { class: "tools", oninput: changed }, search, !topic && kind, sort), results, pages.element)];
}

/** @type {import("./app.js").Page} */
export function entitiesPage(_query, open) {
  if (maySomewhere("Monitor")) {
    const create = maySomewhere("Manage") && [button("New topic", () => createEntity("topic")), button("New queue", () => createEntity("queue"), "primary")];
    return [heading("Entities", create), entityList(open)];
  }
  const path = input({ required: true, value: user().scope, placeholder: "orders, or events/subscriptions/audit" });
  return [heading("Entities"), card("Open an entity", form(async () => (location.hash = route("entity", { path: path.value.trim() })),
    field("Path", path, "Listing entities needs the Manage or Monitor right."),
    div("buttons", h("button", { class: "primary" }, "Open"))))];
}
