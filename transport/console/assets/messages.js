// Browses messages by peeking, which locks nothing and counts no delivery.
import { get, may } from "./api.js";
import { showBody } from "./body.js";
import { div, fill, h, span } from "./dom.js";
import { bytes, capital, count, text, time, words } from "./format.js";
import { sweep } from "./sweep.js";
import { facts, showField } from "./values.js";
import { badge, button, card, input, pager, problem, table } from "./widgets.js";

/** @import { Field, Message, Value } from "./types.js" */

const pageSize = 25;
const bodyBytes = 128 << 10;

/** @type {Field[]} */
const fields = [
  "messageId", "subject", "sessionId", "correlationId", "contentType", "to", "replyTo", "replyToSessionId", "partitionKey",
  "deadLetterSource", "timeToLive", "scheduledEnqueueTime", "expiresAt",
];

/** @param {string} path @param {Message} message */
function detail(path, message) {
  const sequence = message.sequenceNumber;
  const properties = Object.entries(message.properties ?? {});
  /** @param {Field} name */
  const valueOf = (name) => (message[name] && (name === "expiresAt" || name === "scheduledEnqueueTime") ? time(text(message[name])) : message[name]);
  return card(`Message ${sequence}`, div("padded",
    h("h3", {}, "Body", span("muted", ` · ${bytes(message.bodySize ?? 0)}${message.bodyCut ? `, of which the first ${bytes(bodyBytes)} are shown` : ""}`)),
    showBody(message),
    properties.length > 0 && [h("h3", {}, "Application properties"), facts(properties)],
    h("h3", {}, "System properties"),
    facts([["State", capital(message.state)], ["Enqueued", time(message.enqueuedTime)], ["Deliveries", message.deliveryCount ?? 0],
      ...fields.map((name) => /** @type {[string, Value]} */ ([words(name), valueOf(name)]))], showField)),
  may("Manage", path) && [
    /(?<!\$Transfer)\/\$DeadLetterQueue$/i.test(path) && button("Redrive…", () => sweep({ action: "redrive", path, sequence })),
    button("Delete…", () => sweep({ action: "purge", path, sequence }), "danger"),
  ]);
}

/** @param {string} path @param {URLSearchParams} query @param {AbortSignal} open @param {import("./dom.js").Child} [action] */
export function messageBrowser(path, query, open, action) {
  const session = query.get("session") ?? undefined;
  const list = div("");
  const reader = div("slot reader");
  const start = input({ type: "number", min: 1, placeholder: "From number", "aria-label": "From sequence number", value: query.get("from") ?? "", onchange: () => load([Number(start.value)]) });
  let asked = 0;
  /** Where each page so far began. */
  let trail = [Number(start.value)];

  /** @param {Message} message */
  function read(message) {
    // Only the chosen row is a tab stop, so that Tab reaches its buttons without choosing another.
    for (const row of list.querySelectorAll("tbody tr")) {
      const chosen = row.classList.toggle("chosen", row.getAttribute("data-key") === String(message.sequenceNumber));
      row.querySelector("button")?.setAttribute("tabindex", chosen ? "0" : "-1");
    }
    fill(reader, detail(path, message));
  }

  /** @param {Message} message */
  const gist = (message) => text(message.properties?.DeadLetterReason ?? message.subject) || (message.body ?? "").slice(0, 200);

  /** @param {number[]} starts */
  async function load(starts) {
    const turn = ++asked;
    trail = starts;
    try {
      const { messages, endedEarly } = await get("messages", { path, session, from: trail.at(-1), top: pageSize, bodyBytes });
      if (turn !== asked || open.aborted) return;
      const last = messages.at(-1)?.sequenceNumber;
      const mayGoOn = messages.length === pageSize || endedEarly === true;
      fill(list, table([
        ["No.", "", (message) => h("button", { class: "row", onclick: () => read(message), onfocus: () => read(message) }, message.sequenceNumber)],
        ["Enqueued", "muted", (message) => time(message.enqueuedTime)],
        ["Summary", "wide", (message) => [message.state !== "active" && badge(capital(message.state)), gist(message), span("muted aside", text(message.messageId))]],
        ["Size", "number muted", (message) => bytes(message.bodySize ?? 0)],
      ], messages, (message) => String(message.sequenceNumber), trail[0] || trail.length > 1 ? "There are no messages from here on." : "There are no messages."),
      (mayGoOn || trail.length > 1) && pager(`Page ${count(trail.length)}`, trail.length > 1 && (() => load(trail.slice(0, -1))),
        mayGoOn && last !== undefined && (() => load([...trail, last + 1]))));
      if (messages.length > 0) read(messages[0]);
      else fill(reader);
    } catch (error) {
      fill(list, problem(error));
      fill(reader);
    }
  }

  void load(trail);
  const title = session === undefined ? "Messages" : `Session ${session}`;
  return div("browser", card(title, list, start, button("Refresh", () => load(trail)), session === undefined && action), reader);
}
