// A message as a row of a list.
import { textOf } from "./bytes.js";
import { div, span } from "./dom.js";
import { text, words } from "./format.js";
import { badge } from "./widgets.js";

/** @import { Message } from "./types.js" */

/** @type {Record<string, string>} */
const tones = { locked: "accent", retrying: "warn", completed: "good", receivedAndDeleted: "good", expired: "warn" };

/** Its state, or how it left if it is archived. @param {Message} message */
const stateBadge = ({ state, outcome = state }) => badge(words(outcome), tones[outcome]);

/** @param {Message} message @param {boolean} [evenIfActive] Shows the state of an active message too. */
export function summary(message, evenIfActive = false) {
  const gist = text(message.properties?.DeadLetterReason) || (textOf(message) ?? "Binary data").slice(0, 200);
  const names = [text(message.messageId), text(message.subject)].filter(Boolean);
  return [
    div("line", names.map((name, i) => span(i ? "muted aside" : "", name))),
    div("line muted", (evenIfActive || message.state !== "active") && stateBadge(message), gist),
  ];
}
