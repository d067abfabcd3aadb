// One message in full, kept up to date, with what can be done to it.
import { download, get, may } from "./api.js";
import { bodyViewer, textPartBytes } from "./body.js";
import { amqpStringStart, bytesOf } from "./bytes.js";
import { div, fill, h, patch } from "./dom.js";
import { duration, text, time, words } from "./format.js";
import { placeOf } from "./paths.js";
import { poll } from "./poll.js";
import { repair } from "./repair.js";
import { sweep } from "./sweep.js";
import { facts, showField } from "./values.js";
import { button, card } from "./widgets.js";

/** @import { Field, Message, Value } from "./types.js" */

/** The viewer's first part, with room for an AMQP header and for the character that follows. */
const bodyBytes = textPartBytes + 16;

/** @type {Field[]} */
const fields = ["messageId", "subject", "sessionId", "correlationId", "contentType", "to", "replyTo", "replyToSessionId", "partitionKey", "deadLetterSource"];

/** @param {Message} message @returns {[string, Value | undefined][]} */
function systemProperties(message) {
  /** @param {string | undefined} moment */
  const when = (moment) => moment && time(moment);
  return [
    ["State", words(message.state)],
    ["Outcome", message.outcome && `${words(message.outcome)}${message.wasDeadLetter ? ", as a dead letter" : ""}`],
    ["Archived", when(message.archivedTime)], ["Settled by", message.settledBy], ["Locked until", when(message.lockedUntil)],
    ["Enqueued", when(message.enqueuedTime)], ["Scheduled for", when(message.scheduledEnqueueTime)], ["Deliveries", message.deliveryCount ?? 0],
    ...fields.map((name) => /** @type {[string, Value | undefined]} */ ([words(name), message[name]])),
    ["Time to live", message.timeToLive && duration(text(message.timeToLive))], ["Expires", when(message.expiresAt)],
  ];
}

/** @param {string} path @param {Message} message @param {AbortSignal} open */
function bodyOf(path, message, open) {
  const header = amqpStringStart(message);
  return bodyViewer("Body", {
    size: (message.bodySize ?? 0) - header,
    start: bytesOf(message).subarray(header),
    whole: async () => (await download("body", { path, sequence: message.sequenceNumber }, open)).subarray(header),
    fileName: `${path}-${message.sequenceNumber}`,
    note: header ? "AMQP string" : message.bodyAmqp && "Encoded AMQP sections",
  });
}

/** @param {string} path @param {number} sequence @param {() => Message} message */
function actionsOn(path, sequence, message) {
  const { entity, tab } = placeOf(path);
  return may("Manage", entity) && [
    tab === "dead-letters" && button("Repair…", () => repair(path, message())),
    (tab === "dead-letters" || tab === "archive") && button(tab === "archive" ? "Replay…" : "Redrive…", () => sweep({ action: "redrive", path, sequence })),
    button("Delete…", () => sweep({ action: "purge", path, sequence }), "danger"),
  ];
}

/** @param {string} path @param {number} sequence @param {AbortSignal} open @param {Message} [listed] The message as a list has it. */
export function messageReader(path, sequence, open, listed) {
  const [gone, body, properties, actions] = [div("slot"), div("slot"), div("slot stack"), div("actions")];
  /** The message with its body, which never changes. @type {Message} */
  let whole;

  /** @param {Message | undefined} message */
  function draw(message) {
    patch(gone, !message && div("notice warn", `Message ${sequence} is ${whole ? "no longer" : "not"} here. It may have been settled, moved or deleted.`,
      whole && " This is how it was last seen."));
    actions.hidden = !message;
    if (!message) return;
    if (!whole) {
      fill(body, bodyOf(path, message, open));
      fill(actions, actionsOn(path, sequence, () => whole));
    }
    const { body: plain, bodyBase64, bodyAmqp, bodyCut } = whole ?? message;
    whole = { ...message, body: plain, bodyBase64, bodyAmqp, bodyCut };
    const given = Object.entries(message.properties ?? {});
    patch(properties, given.length > 0 && div("", h("h3", {}, "Application properties"), facts(given)),
      div("", h("h3", {}, "System properties"), facts(systemProperties(message), showField)));
  }

  if (listed && !listed.bodyCut) draw(listed);
  const notice = poll(open, async (wanted) => {
    const { messages: [first] } = await get("messages", { path, from: sequence, top: 1, bodyBytes: whole ? 0 : bodyBytes }, wanted);
    // An entity that was deleted and made again gives the same numbers to other messages.
    draw(first?.sequenceNumber === sequence && (!whole || first.enqueuedTime === whole.enqueuedTime) ? first : undefined);
  }, 2000);
  return card(`Message ${sequence}`, div("padded stack", notice, gone, body, properties), actions);
}
