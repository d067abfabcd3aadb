import { call, user } from "./api.js";
import { ask } from "./dialog.js";
import { h, route } from "./dom.js";
import { settingsForm, valuesOf } from "./settingsform.js";
import { field, input } from "./widgets.js";

/** @param {import("./types.js").Kind} kind @param {string} [topic] */
export function createEntity(kind, topic) {
  const name = input({ required: true });
  const filter = input({ class: "code", placeholder: "region = 'eu'" });
  const editor = settingsForm(kind, user().defaults[kind], { exists: false });
  const fields = [
    field("Name", name), topic && field("SQL filter", filter, "Leave it empty to take every message."),
    editor.common, editor.switches, h("details", {}, h("summary", {}, "More settings"), editor.others),
  ];
  ask(topic ? `New subscription of ${topic}` : `New ${kind}`, fields, "Create", async () => {
    const path = (topic ? `${topic}/Subscriptions/` : "") + name.value.trim();
    const rules = filter.value.trim() ? [{ name: "$Default", sql: filter.value.trimEnd() }] : [];
    await call("POST", "entity", { path }, { kind, settings: valuesOf(editor.edits(), "typed"), rules });
    location.hash = route("entity", { path });
  });
}
