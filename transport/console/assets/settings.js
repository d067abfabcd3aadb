// Creates, edits and deletes entities. The node says which settings each kind has.
import { call, user } from "./api.js";
import { div, h, reload, route } from "./dom.js";
import { duration, plural, words } from "./format.js";
import { ask, button, card, field, form, input, select, toast } from "./widgets.js";

/** @import { Entity, Kind, Settings } from "./types.js" */

const fixedAtCreation = ["RequiresSession", "RequiresDuplicateDetection"];
/** Kept for SDKs that set them, and without effect. */
const inert = ["EnableBatchedOperations", "EnablePartitioning", "EnableExpress", "SupportOrdering"];
/** The settings that are shown first, in this order. */
const common = ["LockDuration", "MaxDeliveryCount", "RetryBackoffMin", "RetryBackoffMax", "DefaultMessageTimeToLive", "MaxSizeInMegabytes", "Unmatched", "Status"];

/** @type {Record<string, string>} */
const hints = {
  LockDuration: "Such as 30s or 5m; at most 1h.",
  MaxDeliveryCount: "Then the message is dead-lettered.",
  RetryBackoffMin: "The wait after a first failure; 0s for none.",
  RetryBackoffMax: "The wait doubles up to this.",
  DefaultMessageTimeToLive: "Such as 14d, or forever.",
  Unmatched: "For messages that no subscription takes.",
};

/** @param {Kind} kind @param {string} name @param {string | number} value */
function controlFor(kind, name, value) {
  const statuses = ["Active", "Disabled", ...(kind === "subscription" ? [] : ["SendDisabled"]), ...(kind === "topic" ? [] : ["ReceiveDisabled"])];
  if (name === "Status") return select(statuses.map((status) => [status, words(status)]), String(value));
  if (name === "Unmatched") return select([["drop", "Drop"], ["dead-letter", "Dead-letter"], ["reject", "Reject"]], String(value));
  if (typeof value === "number") return input({ type: "number", min: 1, required: true, value });
  const isDuration = String(user().defaults[kind][name]).startsWith("P");
  return input({ value: isDuration ? duration(value) : value, required: isDuration });
}

/** @param {Kind} kind @param {Settings} settings @param {boolean} exists */
function settingsEditor(kind, settings, exists) {
  const names = [...new Set([...common, ...Object.keys(settings)])].filter((name) => name in settings && !inert.includes(name));
  const entries = names.map((name) => {
    const value = settings[name];
    if (typeof value === "boolean") {
      const box = input({ type: "checkbox", checked: value, disabled: exists && fixedAtCreation.includes(name) });
      return { name, isFlag: true, element: h("label", { class: "check" }, box, words(name)), initial: value, read: () => box.checked };
    }
    const control = controlFor(kind, name, value);
    return { name, isFlag: false, element: field(words(name), control, hints[name]), initial: control.value, read: () => control.value };
  });
  /** @param {(entry: typeof entries[0]) => boolean} wanted */
  const grid = (wanted) => div("grid", entries.filter(wanted).map((entry) => entry.element));
  return {
    main: [grid(({ name }) => common.includes(name)), grid(({ isFlag }) => isFlag)],
    rest: grid(({ name, isFlag }) => !isFlag && !common.includes(name)),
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
function deleteEntity({ path, kind, subscriptions }) {
  const typed = input({ required: true });
  const loss = kind === "topic" ? `its ${plural(subscriptions, "subscription")} and all their messages` : "all its messages and dead letters";
  ask(`Delete ${path}?`, [h("p", {}, `This deletes the ${kind} with ${loss}. It cannot be undone.`), field(`Type ${path} to confirm`, typed)], `Delete ${kind}`, async () => {
    if (typed.value.trim().toLowerCase() !== path.toLowerCase()) throw new Error("That is not its name.");
    await call("DELETE", "entity", { path });
    toast(`Deleted ${path}.`);
    location.hash = route("entities");
  }, "destroy");
}

/** @param {Entity} entity */
export function settingsTab(entity) {
  const editor = settingsEditor(entity.kind, entity.settings, true);
  async function save() {
    await call("PATCH", "entity", { path: entity.path }, { settings: editor.changes() });
    toast("Settings saved.");
    reload();
  }
  return card("Settings", form(save, editor.main[0], editor.rest, editor.main[1], div("buttons", h("button", { class: "primary" }, "Save"))),
    button(`Delete ${entity.kind}…`, () => deleteEntity(entity), "danger"));
}
