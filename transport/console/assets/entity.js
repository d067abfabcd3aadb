// One entity's page: its figures, and a tab for each thing to do with it.
import { get, may } from "./api.js";
import { charts } from "./chart.js";
import { deadLettersTab } from "./deadletters.js";
import { div, fill, h, patch, route, span } from "./dom.js";
import { entityList, splitPath } from "./entities.js";
import { age, bytes, capital, count, plural } from "./format.js";
import { messageBrowser } from "./messages.js";
import { rulesTab } from "./rules.js";
import { sendMessage } from "./send.js";
import { sessionsTab } from "./sessions.js";
import { createEntity, settingsTab } from "./settings.js";
import { sweep } from "./sweep.js";
import { badge, button, card, empty, figure, heading, poll, stat } from "./widgets.js";

/**
 * @import { Entity, Totals } from "./types.js"
 * @import { Child } from "./dom.js"
 */

/** @param {Entity} entity */
function figures({ kind, counts, totals, sizeInBytes, quotaMegabytes, subscriptions, oldestMessage }) {
  const dead = stat("Dead letters", span(counts.deadLettered ? "bad" : "", count(counts.deadLettered)),
    counts.transferDeadLettered ? `${count(counts.transferDeadLettered)} more in transfer` : "");
  const size = kind === "subscription" ? stat("Size", bytes(counts.bytes)) : stat("Size", bytes(sizeInBytes), `of ${bytes(quotaMegabytes * 2 ** 20)}`);
  const scheduled = stat("Scheduled", count(counts.scheduled));
  if (kind === "topic") {
    return [stat("Subscriptions", count(subscriptions)), scheduled, stat("Unmatched so far", span(totals.unmatched ? "warn" : "", count(totals.unmatched))), dead, size];
  }
  const held = /** @type {const} */ (["locked", "deferred", "retrying"]).filter((state) => counts[state]).map((state) => `${count(counts[state])} ${state}`);
  return [
    stat("Active", count(counts.active), held.join(", ")), scheduled, dead, stat("Oldest message", oldestMessage ? age(oldestMessage) : "–"),
    stat("Receivers", count(counts.receivers), counts.sessions ? plural(counts.sessions, "session") : ""), size,
  ];
}

/** @type {[keyof Totals, string][]} */
const totalNames = [
  ["enqueued", "Enqueued"], ["delivered", "Delivered"], ["completed", "Completed"], ["abandoned", "Abandoned"], ["deadLettered", "Dead-lettered"],
  ["locksExpired", "Locks expired"], ["expired", "Messages expired"], ["duplicates", "Duplicates dropped"], ["redriven", "Redriven"], ["purged", "Purged"],
];

/** @type {import("./app.js").Page} */
export function entityPage(query, open) {
  const path = query.get("path") ?? "";
  const [name, subscription] = splitPath(path);
  const page = div("stack");
  const stats = div("card stats");
  const totals = h("dl", { class: "totals" });
  const graphs = charts(path);

  /** @param {Entity} [entity] Unknown to a key without the Manage or Monitor right. */
  function draw(entity) {
    const isTopic = entity?.kind === "topic";
    const listens = may("Listen", path);
    const purge = may("Manage", path) && button("Purge…", () => sweep({ action: "purge", path }), "danger");
    /** @type {[id: string, label: string, offered: unknown, content: () => Child][]} */
    const tabs = [
      ["activity", "Activity", entity, () => [graphs.element, card("Since it was created", totals)]],
      ["subscriptions", "Subscriptions", isTopic, () => entityList(open, path)],
      ["messages", isTopic ? "Scheduled" : "Messages", listens, () => messageBrowser(path, query, open, purge)],
      ["dead-letters", "Dead letters", listens, () => deadLettersTab(path, query, open)],
      ["transfer", "Transfer dead letters", entity?.counts.transferDeadLettered, () => deadLettersTab(path, query, open, true)],
      ["sessions", "Sessions", entity ? entity.settings.RequiresSession : listens, () => sessionsTab(path, open)],
      ["rules", "Rules", entity?.kind === "subscription", () => rulesTab(path)],
      ["settings", "Settings", entity, () => entity && settingsTab(entity)],
    ];
    const offered = tabs.filter((tab) => tab[2]);
    const current = offered.find(([id]) => id === query.get("tab")) ?? offered.at(0);
    const parent = subscription ? h("a", { href: route("entity", { path: name, tab: "subscriptions" }) }, name) : h("a", { href: route("entities") }, "Entities");
    fill(page,
      heading([span("crumb", parent, " / "), subscription ?? name, entity && badge(capital(entity.kind)),
        entity && entity.settings.Status !== "Active" && badge(String(entity.settings.Status), "warn")],
      isTopic && may("Manage", path) && button("New subscription", () => createEntity("subscription", path)),
      may("Send", name) && button(subscription ? "Send to the topic" : "Send a message", () => sendMessage(name), "primary")),
      entity && stats,
      h("nav", { class: "tabs", "aria-label": "Views" },
        offered.map((tab) => h("a", { href: route("entity", { path, tab: tab[0] }), "aria-current": tab === current && "page" }, tab[1]))),
      current ? current[3]() : empty("This key may only send."));
  }

  if (!may("Monitor", path)) {
    draw();
    return page;
  }
  const failure = poll(open, async () => {
    const entity = await get("entity", { path });
    if (open.aborted) return;
    if (!page.hasChildNodes()) draw(entity);
    graphs.add(entity);
    patch(stats, figures(entity));
    patch(totals, totalNames.map(([total, label]) => h("div", {}, h("dt", {}, label), h("dd", {}, figure(entity.totals[total])))));
  });
  return [failure, page];
}
