// The controls for an entity's settings. The node says which settings each kind has, and what they are.
import { user } from "./api.js";
import { div, h } from "./dom.js";
import { capital, duration, words } from "./format.js";
import { field, input, select } from "./widgets.js";

/**
 * @import { Kind, SettingInfo, Settings } from "./types.js"
 * @typedef {{name: string, typed: string, stored: string, theirs?: string}} Edit
 *   stored is as the node writes it. theirs is set if someone else changed the setting after the user began to.
 */

/** @param {SettingInfo} info */
function controlFor({ type, choices = [] }) {
  if (type === "boolean") return input({ type: "checkbox" });
  if (type === "choice") return select(choices.map((choice) => [choice, words(choice)]), "");
  return type === "integer" ? input({ type: "number", min: 1, required: true }) : input({ required: type === "duration" });
}

/** One setting. It follows the stored value until the user touches it. @param {SettingInfo} info @param {boolean} exists @param {boolean} readOnly */
function settingEntry(info, exists, readOnly) {
  const { name, type, fixed, help } = info;
  const control = Object.assign(controlFor(info), { disabled: readOnly || (exists && Boolean(fixed)) });
  const box = control instanceof HTMLInputElement && type === "boolean" ? control : undefined;
  const hint = `${capital(help)}.${fixed ? " Fixed at creation." : ""}`;
  const read = () => (box ? String(box.checked) : control.value);
  /** @param {string} value */
  const written = (value) => (type === "duration" ? duration(value) : value);
  let touched = false;
  let stored = "";
  /** The stored value that the control last showed. @type {string | undefined} */
  let seen;
  control.addEventListener("input", () => (touched = true));

  return {
    ...info,
    element: box ? div("field", h("label", { class: "check" }, box, words(name)), h("small", {}, hint)) : field(words(name), control, hint),
    /** @param {Settings} settings */
    follow(settings) {
      stored = String(settings[name]);
      if (touched || stored === seen) return;
      seen = stored;
      if (box) box.checked = stored === "true";
      else control.value = written(stored);
      // Someone who was about to type over the old value must not end up appending to the new one.
      if (control === document.activeElement && control instanceof HTMLInputElement) control.select();
    },
    /** @returns {Edit[]} */
    edits: () => (touched && read() !== written(stored) ? [{ name, typed: read(), stored, theirs: stored === seen ? undefined : written(stored) }] : []),
    /** @param {Edit[]} saved */
    release(saved) {
      // What was typed while the others were being saved is still to be saved.
      if (read() !== (saved.find((edit) => edit.name === name)?.typed ?? written(stored))) return;
      [touched, seen] = [false, undefined];
    },
  };
}

/** @param {Kind} kind @param {Settings} settings @param {{exists: boolean, readOnly?: boolean}} use */
export function settingsForm(kind, settings, { exists, readOnly = false }) {
  const entries = user().settings[kind].filter(({ name, inert }) => name in settings && !inert).map((info) => settingEntry(info, exists, readOnly));
  /** @param {(entry: SettingInfo) => boolean | undefined} wanted */
  const grid = (wanted) => div("grid", entries.filter(wanted).map((entry) => entry.element));
  /** @param {Settings} stored @param {Edit[]} [saved] The edits that have just been stored. */
  function follow(stored, saved) {
    for (const entry of entries) {
      if (saved) entry.release(saved);
      entry.follow(stored);
    }
  }
  follow(settings);
  return {
    common: grid(({ type, common }) => type !== "boolean" && common),
    switches: grid(({ type }) => type === "boolean"),
    others: grid(({ type, common }) => type !== "boolean" && !common),
    follow,
    edits: () => entries.flatMap((entry) => entry.edits()),
  };
}

/** @param {Edit[]} edits @param {"typed" | "stored"} side */
export const valuesOf = (edits, side) => Object.fromEntries(edits.map((edit) => [edit.name, edit[side]]));
