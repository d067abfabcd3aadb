// One entity's page: its figures, and a tab for each thing to do with it.
import { get, may, user } from "./api.js";
import { archiveTab, hasArchive, keepsArchive } from "./archive.js";
import { charts } from "./chart.js";
import { createEntity } from "./createentity.js";
import { deadLettersTab } from "./deadletters.js";
import { div, fill, h, patch, reload, route, span } from "./dom.js";
import { entityList, listAddress, splitPath } from "./entities.js";
import { age, bytes, capital, count, duration, plural } from "./format.js";
import { messagesTab } from "./messages.js";
import { poll } from "./poll.js";
import { rulesTab } from "./rules.js";
import { sendMessage } from "./send.js";
import { sessionsTab } from "./sessions.js";
import { settingsTab } from "./settings.js";
import { badge, button, card, empty, figure, heading, problem, stat } from "./widgets.js";

/**
 * @import { Entity, Totals } from "./types.js"
 * @import { Child } from "./dom.js"
 */

/** @param {Entity} entity */
function figures({ kind, counts, totals, settings, sizeInBytes, quotaMegabytes, subscriptions, oldestMessage }) {
  const dead = stat("Dead letters", span(counts.deadLettered ? "bad" : "", count(counts.deadLettered)),
    counts.transferDeadLettered ? `${count(counts.transferDeadLettered)} more in transfer` : "");
  const size = kind === "subscription" ? stat("Size", bytes(counts.bytes)) : stat("Size", bytes(sizeInBytes), `of ${bytes(quotaMegabytes * 2 ** 20)}`);
  const scheduled = stat("Scheduled", count(counts.scheduled));
  if (kind === "topic") {
    return [stat("Subscriptions", count(subscriptions)), scheduled, stat("Unmatched so far", span(totals.unmatched ? "warn" : "", count(totals.unmatched))), dead, size];
  }
  const held = /** @type {const} */ (["locked", "deferred", "retrying"]).filter((state) => counts[state]).map((state) => `${count(counts[state])} ${state}`);
  const { archived = 0, archivedBytes = 0 } = counts;
  return [
    stat("Active", count(counts.active), held.join(", ")), scheduled, dead, stat("Oldest", oldestMessage ? age(oldestMessage) : "–"),
    stat("Receivers", count(counts.receivers), counts.sessions ? plural(counts.sessions, "session") : ""), size,
    hasArchive({ settings, counts }) && stat("Archived", count(archived), `${bytes(archivedBytes)}${keepsArchive(settings) ? `, kept for ${duration(String(settings.Archive))}` : ""}`),
  ];
}

/** @type {[total: keyof Totals, label: string, onlyIfAny?: boolean][]} */
const totalNames = [
  ["enqueued", "Enqueued"], ["delivered", "Delivered"], ["completed", "Completed"], ["abandoned", "Abandoned"], ["deadLettered", "Dead-lettered"],
  ["locksExpired", "Locks expired"], ["expired", "Messages expired"], ["duplicates", "Duplicates dropped"], ["redriven", "Redriven"], ["purged", "Purged"],
  ["replayed", "Replayed", true], ["archiveEvicted", "Dropped early from the archive", true],
];

/** @param {string} path @param {Entity} [entity] */
function entityHeading(path, entity) {
  const [name, subscription] = splitPath(path);
  const title = [
    span("crumb", h("a", { href: listAddress(path) }, subscription ? name : "Entities"), " / "), subscription ?? name,
    entity && badge(capital(entity.kind)), entity && entity.settings.Status !== "Active" && badge(String(entity.settings.Status), "warn"),
  ];
  const known = entity || !may("Monitor", path);
  return heading(title,
    entity?.kind === "topic" && may("Manage", path) && button("New subscription", () => createEntity("subscription", path)),
    known && may("Send", name) && button(subscription ? "Send to the topic" : "Send a message", () => sendMessage(name), "primary"));
}

/** Says why a sign-in has no tab to show. @param {string} path */
function noTabs(path) {
  const { name, scope } = user();
  if (may("Send", path)) return empty("This sign-in may only send here.");
  return problem(scope ? `The key ${name} belongs to ${scope}, and has no right to ${path}.` : `${name} has no right to ${path}.`);
}

/** @type {import("./app.js").Page} */
export function entityPage(query, open) {
  const path = query.get("path") ?? "";
  const top = div("", entityHeading(path));
  const stats = div("slot card stats");
  const links = h("nav", { class: "slot tabs", "aria-label": "Views" });
  const content = div("stack");
  const totals = h("dl", { class: "totals" });
  const graphs = charts(path);
  /** The tab that is open. It is drawn once, and keeps itself up to date. @type {string | undefined} */
  let opened;

  /** @param {Entity} [entity] Unknown to a key without the Manage or Monitor right. */
  function draw(entity) {
    const isTopic = entity?.kind === "topic";
    const listens = may("Listen", path);
    /** @type {[id: string, label: string, offered: unknown, content: () => Child][]} */
    const tabs = [
      ["activity", "Activity", entity, () => [graphs.element, card("Since it was created", totals)]],
      ["subscriptions", "Subscriptions", isTopic, () => entityList(open, path)],
      ["messages", isTopic ? "Scheduled" : "Messages", listens, () => messagesTab(path, open)],
      ["dead-letters", "Dead letters", listens, () => deadLettersTab(path, open, "dead-letters")],
      ["transfer", "Transfer dead letters", listens && (entity?.counts.transferDeadLettered || query.get("tab") === "transfer"), () => deadLettersTab(path, open, "transfer")],
      ["archive", "Archive", entity && hasArchive(entity) && may("Manage", path), () => archiveTab(path, open)],
      ["sessions", "Sessions", entity ? entity.settings.RequiresSession : listens, () => sessionsTab(path, open)],
      ["rules", "Rules", entity?.kind === "subscription", () => rulesTab(path, open)],
      ["settings", "Settings", entity, () => entity && settingsTab(entity, open)],
    ];
    const offered = tabs.filter(([id, , isOffered]) => isOffered || id === opened);
    const current = offered.find(([id]) => id === (opened ?? query.get("tab"))) ?? offered.at(0);
    patch(top, entityHeading(path, entity));
    patch(links, offered.map((tab) => h("a", { href: route("entity", { path, tab: tab[0] }), "aria-current": tab === current && "page" }, tab[1])));
    if (!opened) fill(content, current ? current[3]() : noTabs(path));
    opened = current?.[0];
  }

  if (!may("Monitor", path)) {
    draw();
    return [top, links, content];
  }
  /** @type {Entity["kind"] | undefined} */
  let kind;
  const notice = poll(open, async (wanted) => {
    const entity = await get("entity", { path }, wanted);
    // The name may have gone from a queue to a topic, which has other tabs.
    if (kind && kind !== entity.kind) return reload();
    kind = entity.kind;
    draw(entity);
    graphs.add(entity);
    patch(stats, figures(entity));
    const counted = totalNames.filter(([total, , onlyIfAny]) => !onlyIfAny || entity.totals[total]);
    patch(totals, counted.map(([total, label]) => h("div", {}, h("dt", {}, label), h("dd", {}, figure(entity.totals[total])))));
  });
  return [top, notice, stats, links, content];
}
