import { call } from "./api.js";
import { isJSON } from "./body.js";
import { div, reload } from "./dom.js";
import { ask, field, input, textarea, toast } from "./widgets.js";

/** The fields of a message, for sending it or trying a filter on it. @param {string} [sampleProperties] */
export function messageEditor(sampleProperties = "") {
  const texts = { subject: input(), messageId: input(), sessionId: input(), correlationId: input() };
  const properties = textarea(3, sampleProperties, '{"region": "eu", "total": 120}');
  return {
    fields: [
      div("grid", field("Subject", texts.subject), field("Message id", texts.messageId), field("Session id", texts.sessionId), field("Correlation id", texts.correlationId)),
      field("Application properties", properties, "A JSON object."),
    ],
    /** The message as JSON. The properties go in as typed, since JavaScript would round long numbers. @param {object} [others] */
    json(others) {
      const typed = properties.value.trim() || "{}";
      if (!typed.startsWith("{") || !isJSON(typed)) throw new Error("The application properties are not a JSON object.");
      const given = [...Object.entries(texts).map(([name, control]) => [name, control.value]), ...Object.entries(others ?? {})].filter(([, value]) => value);
      return `{${given.map(([name, value]) => `"${name}":${JSON.stringify(value)},`).join("")}"properties":${typed}}`;
    },
  };
}

/** @param {string} path */
export function sendMessage(path) {
  const body = textarea(7, "", '{"order": 1042}');
  const editor = messageEditor();
  const contentType = input({ placeholder: "application/json" });
  const timeToLive = input({ placeholder: "The entity's default" });
  ask(`Send to ${path}`, [field("Body", body), editor.fields, div("grid", field("Content type", contentType), field("Time to live", timeToLive))], "Send", async () => {
    const message = editor.json({ body: body.value, contentType: contentType.value.trim(), timeToLive: timeToLive.value.trim() });
    await call("POST", "messages", { path }, `{"messages":[${message}]}`);
    toast(`Sent to ${path}.`);
    reload();
  });
}
