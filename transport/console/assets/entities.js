// The list of entities. The node searches, sorts and pages, so its length does not matter here.
import { get, maySomewhere, user } from "./api.js";
import { div, h, patch, route, span } from "./dom.js";
import { age, bytes, capital, count, plural } from "./format.js";
import { createEntity } from "./settings.js";
import { badge, button, card, field, figure, form, heading, input, pager, poll, problem, select, table } from "./widgets.js";

const pageSize = 50;

/** Splits a path into its queue or topic and, if it has one, its subscription. @param {string} path */
export const splitPath = (path) => path.split(/\/subscriptions\//i);

/** @param {import("./types.js").Counts} counts */
export const deadLetters = (counts) => counts.deadLettered + counts.transferDeadLettered;

/** @param {string} path */
export function entityLink(path) {
  const [name, subscription] = splitPath(path);
  return h("a", { class: "name", href: route("entity", { path }), title: path }, subscription ? [span("muted", `${name} / `), subscription] : name);
}

/** @param {import("./types.js").Entity[]} entities @param {string} whenEmpty */
const entityTable = (entities, whenEmpty) => table([
  ["Name", "wide", (entity) => [entityLink(entity.path), entity.settings.Status !== "Active" && badge(String(entity.settings.Status), "warn")]],
  ["Kind", "muted", (entity) => capital(entity.kind)],
  ["Active", "number", (entity) => (entity.kind === "topic" ? "" : figure(entity.counts.active))],
  ["Scheduled", "number", (entity) => figure(entity.counts.scheduled)],
  ["Dead letters", "number", (entity) => figure(deadLetters(entity.counts), "bad")],
  ["Receivers", "number", (entity) => (entity.kind === "topic" ? "" : figure(entity.counts.receivers))],
  ["Oldest", "number muted", (entity) => entity.oldestMessage && age(entity.oldestMessage)],
  ["Size", "number muted", (entity) => bytes(entity.kind === "topic" ? entity.sizeInBytes : entity.counts.bytes)],
], entities, (entity) => entity.path, whenEmpty);

/**
 * @param {URLSearchParams} query @param {AbortSignal} open
 * @param {string} [topic] Lists only this topic's subscriptions.
 */
export function entityList(query, open, topic) {
  let skip = 0;
  let asked = 0;
  const search = input({ type: "search", placeholder: "Search by name  ( / )", "aria-label": "Search", value: query.get("search") ?? "" });
  const kind = select([["", "All kinds"], ["queue", "Queues"], ["topic", "Topics"], ["subscription", "Subscriptions"]], query.get("kind") ?? "", { "aria-label": "Kind" });
  const sort = select([["name", "By name"], ["active", "Most active"], ["deadLettered", "Most dead letters"], ["bytes", "Largest"]], query.get("sort") ?? "", { "aria-label": "Order" });
  const results = div("");
  const choice = () => ({ search: search.value.trim() || undefined, kind: kind.value || undefined, sort: sort.value });

  async function refresh() {
    const turn = ++asked;
    const { entities, total } = await get("entities", { ...choice(), path: topic, skip, top: pageSize });
    if (turn !== asked) return;
    if (skip > 0 && skip >= total) return go(0);
    const nothing = search.value || kind.value ? "Nothing matches." : `There are no ${topic ? "subscriptions" : "queues or topics"} yet.`;
    patch(results, entityTable(entities, nothing), total > pageSize
      ? pager(`${count(skip + 1)}–${count(skip + entities.length)} of ${count(total)}`, skip > 0 && (() => go(skip - pageSize)), skip + pageSize < total && (() => go(skip + pageSize)))
      : total > 0 && h("footer", { class: "muted" }, plural(total, "entity", "entities")));
  }

  /** @param {number} first */
  function go(first) {
    skip = Math.max(0, first);
    refresh().catch((error) => patch(results, problem(error)));
  }

  let typing = 0;
  function changed() {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (open.aborted) return;
      if (!topic) history.replaceState(null, "", route("entities", choice()));
      go(0);
    }, 120);
  }

  return [poll(open, refresh, 2000), div("card", h("header", { class: "tools", oninput: changed }, search, !topic && kind, sort), results)];
}

/** @type {import("./app.js").Page} */
export function entitiesPage(query, open) {
  if (maySomewhere("Monitor")) {
    const create = maySomewhere("Manage") && [button("New topic", () => createEntity("topic")), button("New queue", () => createEntity("queue"), "primary")];
    return [heading("Entities", create), entityList(query, open)];
  }
  const path = input({ required: true, value: user().scope, placeholder: "orders, or events/subscriptions/audit" });
  return [heading("Entities"), card("Open an entity", form(async () => (location.hash = route("entity", { path: path.value.trim() })),
    field("Path", path, "Listing entities needs the Manage or Monitor right."),
    div("buttons", h("button", { class: "primary" }, "Open"))))];
}
