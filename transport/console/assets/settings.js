// Creates, edits and deletes entities. The node says which settings each kind has, and what they are.
import { call, get, may, Refusal, user } from "./api.js";
import { div, fill, h, reload, route } from "./dom.js";
import { capital, duration, explain, plural, words } from "./format.js";
import { ask, button, card, confirmButton, field, form, input, select, toast } from "./widgets.js";

/** @import { Contents, Entity, Kind, Plan, SettingInfo, Settings } from "./types.js" */

/** @param {SettingInfo} info @param {Settings[string]} value */
function controlFor({ type, choices = [] }, value) {
  if (type === "choice") return select(choices.map((choice) => [choice, words(choice)]), String(value));
  if (type === "integer") return input({ type: "number", min: 1, required: true, value });
  return type === "duration" ? input({ value: duration(String(value)), required: true }) : input({ value });
}

/** @param {SettingInfo} info @param {Settings[string]} value @param {boolean} exists */
function settingEntry(info, value, exists) {
  const { name, type, fixed, help } = info;
  const hint = `${capital(help)}.${fixed ? " Fixed at creation." : ""}`;
  const disabled = exists && Boolean(fixed);
  if (type === "boolean") {
    const box = input({ type: "checkbox", checked: value, disabled });
    return { ...info, element: div("field", h("label", { class: "check" }, box, words(name)), h("small", {}, hint)), initial: value, read: () => box.checked };
  }
  const control = Object.assign(controlFor(info, value), { disabled });
  return { ...info, element: field(words(name), control, hint), initial: control.value, read: () => control.value };
}

/** @param {Kind} kind @param {Settings} settings @param {boolean} exists */
function settingsEditor(kind, settings, exists) {
  const entries = user().settings[kind].filter(({ name, inert }) => name in settings && !inert).map((info) => settingEntry(info, settings[info.name], exists));
  /** @param {(entry: SettingInfo) => boolean | undefined} wanted */
  const grid = (wanted) => div("grid", entries.filter(wanted).map((entry) => entry.element));
  return {
    main: [grid(({ type, common }) => type !== "boolean" && common), grid(({ type }) => type === "boolean")],
    rest: grid(({ type, common }) => type !== "boolean" && !common),
    // Sending only what changed leaves another person's change to other settings in place.
    changes: () => Object.fromEntries(entries.filter((entry) => entry.read() !== entry.initial).map((entry) => [entry.name, entry.read()])),
  };
}

/** @param {Kind} kind @param {string} [topic] */
export function createEntity(kind, topic) {
  const name = input({ required: true });
  const filter = input({ class: "code", placeholder: "region = 'eu'" });
  const editor = settingsEditor(kind, user().defaults[kind], false);
  const fields = [
    field("Name", name), topic && field("SQL filter", filter, "Leave it empty to take every message."),
    editor.main, h("details", {}, h("summary", {}, "More settings"), editor.rest),
  ];
  ask(topic ? `New subscription of ${topic}` : `New ${kind}`, fields, "Create", async () => {
    const path = (topic ? `${topic}/Subscriptions/` : "") + name.value.trim();
    const rules = filter.value.trim() ? [{ name: "$Default", sql: filter.value.trim() }] : [];
    await call("POST", "entity", { path }, { kind, settings: editor.changes(), rules });
    location.hash = route("entity", { path });
  });
}

/** @param {Entity} entity */
function deleteEntity({ path, kind }) {
  const typed = input({ required: true });
  const loss = h("p", { role: "status" });
  const confirm = confirmButton(`Delete ${kind}`, "destroy");
  // An entity that is still being filled would otherwise outgrow every count.
  const anyway = input({ type: "checkbox" });
  const anywayLabel = h("label", { class: "check", hidden: true }, anyway, "Also delete the messages that arrive from now on");
  /** The most that the user agrees to lose. @type {Contents | undefined} */
  let shown;

  async function countAfresh() {
    confirm.withdraw();
    fill(loss, "Counting…");
    try {
      shown = await get("contents", { path });
    } catch (error) {
      return fill(loss, explain(error));
    }
    const subscriptions = kind === "topic" && `its ${plural(shown.subscriptions, "subscription")} and `;
    fill(loss, `This deletes the ${kind} with `, subscriptions, `${plural(shown.messages, "message")}, counting dead letters. It cannot be undone.`);
    confirm.offer();
  }

  async function remove() {
    if (!shown || typed.value.trim().toLowerCase() !== path.toLowerCase()) throw new Error("That is not its name.");
    try {
      await call("DELETE", "entity", { path, ...shown, messages: anyway.checked ? undefined : shown.messages });
    } catch (error) {
      if (error instanceof Refusal && error.status === 409) {
        // The name must be typed again, so that one more press does not agree to a count that was never read.
        typed.value = "";
        anywayLabel.hidden = false;
        await countAfresh();
      }
      throw error;
    }
    toast(`Deleted ${path}.`);
    location.hash = route("entities");
  }

  ask(`Delete ${path}?`, [loss, field(`Type ${path} to confirm`, typed), anywayLabel], confirm.element, remove);
  void countAfresh();
}

/** @param {Entity} entity */
export function settingsTab(entity) {
  const editor = settingsEditor(entity.kind, entity.settings, true);
  async function save() {
    const { path } = entity;
    const change = { settings: editor.changes() };
    const { changes: [planned], riskDigest } = /** @type {Plan} */ (await call("POST", "plan-update", { path }, change));
    async function store() {
      await call("PATCH", "entity", { path, riskDigest }, change);
      toast("Settings saved.");
      reload();
    }
    if (!planned?.risks) return store();
    const confirm = confirmButton("Save anyway", "destroy");
    ask("This change can lose messages", [
      h("ul", {}, planned.risks.map(({ setting, effect }) => h("li", {}, `${words(setting)}: ${effect}.`))),
      h("p", {}, `${path} holds ${plural(planned.messages ?? 0, "message")} now.`),
    ], confirm.element, store);
    confirm.offer();
  }
  const changes = may("Manage", entity.path);
  return card("Settings", form(save, editor.main[0], editor.rest, editor.main[1], div("buttons", h("button", { class: "primary", disabled: !changes }, "Save"))),
    changes && button(`Delete ${entity.kind}…`, () => deleteEntity(entity), "danger"));
}
