// The fields of a message, for sending it, repairing it or trying a filter on it.
import { div, h } from "./dom.js";
import { duration, text, words, zone } from "./format.js";
import { propertyEditor } from "./properties.js";
import { field, input } from "./widgets.js";

/** @import { Field, Message } from "./types.js" */

/** @type {Field[]} */
const commonFields = ["subject", "messageId", "sessionId", "contentType"];
/** @type {Field[]} */
const otherFields = ["correlationId", "to", "replyTo", "replyToSessionId", "partitionKey", "timeToLive"];
/** @type {Partial<Record<Field, string>>} */
const placeholders = { contentType: "application/json", timeToLive: "The entity's default" };

/** @param {Field} name @param {Message[Field]} original */
function fieldEditor(name, original) {
  const written = name === "timeToLive" ? duration(text(original)) : text(original);
  const control = input({ value: written, placeholder: placeholders[name] });
  const shown = control.value;
  // An id need not be a string, and keeps its type when it is edited.
  const type = typeof original === "object" ? original?.type : undefined;
  function value() {
    if (control.value === shown) return original;
    const edited = type || name in placeholders ? control.value.trim() : control.value;
    if (!edited) return undefined;
    return type ? { type, value: edited } : edited;
  }
  return { name, value, element: field(words(name), control, type && `Of type ${type}.`) };
}

/** A date and time in the browser's zone. @param {string} label @param {string} [hint] */
export function momentEditor(label, hint = "") {
  const control = input({ type: "datetime-local", step: 1, max: "9999-12-30T23:59:59" });
  const element = field(label, control, hint || " ");
  const note = /** @type {HTMLElement} */ (element.querySelector("small"));
  // Summer time can put the chosen day in another zone than today.
  const showZone = () => (note.textContent = `In ${zone(new Date(control.value || Date.now()))}. ${hint}`);
  control.addEventListener("input", showZone);
  showZone();
  return {
    element, control,
    value: () => (control.value ? new Date(control.value).toISOString() : undefined),
    /** @param {string | undefined} moment */
    set(moment) {
      control.value = moment && Date.parse(moment) ? new Date(moment).toLocaleString("sv-SE").replace(" ", "T") : "";
      showZone();
    },
  };
}

/** @param {Partial<Message>} [message] What is not edited here is passed on as it is. @param {HTMLElement} [extra] One more field among the common ones. */
export function messageEditor(message = {}, extra = undefined) {
  const [common, others] = [commonFields, otherFields].map((names) => names.map((name) => fieldEditor(name, message[name])));
  const properties = propertyEditor("Application properties", message.properties);
  return {
    fields: [
      div("grid", common.map(({ element }) => element), extra),
      h("details", { open: otherFields.some((name) => message[name]) }, h("summary", {}, "More fields"), div("grid", others.map(({ element }) => element))),
      properties.element,
    ],
    /** The message as JSON. @param {Partial<Message>} [changes] */
    json(changes) {
      const edited = Object.fromEntries([...common, ...others].map(({ name, value }) => [name, value()]));
      const members = JSON.stringify({ ...message, ...edited, ...changes, properties: undefined }).slice(1, -1);
      return `{${members && `${members},`}"properties":${properties.json()}}`;
    },
  };
}
