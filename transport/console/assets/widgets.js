// The parts that pages are made of.
import { div, fill, h, patch, span } from "./dom.js";
import { count, explain } from "./format.js";

/** @import { Attributes, Child } from "./dom.js" */

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {unknown} error */
export const problem = (error) => h("div", { class: "notice bad", role: "alert" }, explain(error));

/**
 * Repeats refresh while the page is open and in view, and returns the place where its failure shows.
 * A slow answer lengthens the pause, so that watching a large namespace costs the node little.
 * @param {AbortSignal} open @param {() => Promise<unknown>} refresh @param {number} [pause]
 */
export function poll(open, refresh, pause = 1000) {
  const failure = div("slot");
  void (async () => {
    while (!open.aborted) {
      const began = performance.now();
      await refresh().then(() => patch(failure), (error) => patch(failure, problem(error)));
      await sleep(Math.min(Math.max(pause, 4 * (performance.now() - began)), 4 * pause));
      while (document.hidden && !open.aborted) await sleep(250);
    }
  })();
  return failure;
}

/** @param {string} label @param {() => unknown} onclick @param {string} [style] */
export const button = (label, onclick, style) => h("button", { type: "button", class: style, onclick }, label);

/** @param {string} label @param {string} [tone] */
export const badge = (label, tone = "") => span(`badge ${tone}`, label);

/** A count that recedes when it is zero. @param {number} number @param {string} [tone] */
export const figure = (number, tone = "") => span(number ? tone : "faint", count(number));

/** @param {string} label @param {Child} value @param {string} [note] */
export const stat = (label, value, note) => div("stat", div("label", label), div("value", value), note && div("note", note));

/** @param {Child} title @param {Child[]} actions */
export const heading = (title, ...actions) => h("header", { class: "heading" }, h("h1", {}, title), div("actions", ...actions));

/** @param {string} title @param {Child} content @param {Child[]} actions */
export const card = (title, content, ...actions) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), div("actions", ...actions)), content);

/** @param {string} words */
export const empty = (words) => div("empty", words);

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) =>
  div("field", h("label", {}, h("span", {}, label), control), hint && h("small", {}, hint));

/** @param {Attributes} [attributes] */
export const input = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

/** @param {number} rows @param {string} [content] @param {string} [placeholder] */
export const textarea = (rows, content = "", placeholder = "") => h("textarea", { rows, placeholder, spellcheck: "false" }, content);

/** @param {[value: string, label: string][]} choices @param {string} chosen @param {Attributes} [attributes] */
export const select = (choices, chosen, attributes) =>
  h("select", attributes, choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/**
 * @template Row
 * @param {[title: string, style: string, cell: (row: Row) => Child][]} columns
 * @param {Row[]} rows @param {(row: Row) => string} key @param {string} whenEmpty
 */
export function table(columns, rows, key, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  return div("scroll", h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([title, style]) => h("th", { class: style, scope: "col" }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": key(row) }, columns.map(([, style, cell]) => h("td", { class: style }, cell(row))))))));
}

/** @param {string} summary @param {false | (() => unknown)} back @param {false | (() => unknown)} on */
export function pager(summary, back, on) {
  /** @param {string} label @param {false | (() => unknown)} onclick */
  const step = (label, onclick) => h("button", { type: "button", disabled: !onclick, onclick }, label);
  return h("footer", {}, span("muted", summary), div("actions", step("Previous", back), step("Next", on)));
}

/** A form that shows why its action failed, and cannot run twice at once. @param {() => Promise<unknown>} action @param {Child[]} children */
export function form(action, ...children) {
  const failure = div("slot");
  const element = h("form", {}, ...children.slice(0, -1), failure, children.at(-1));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(failure);
    await action().catch((error) => fill(failure, problem(error)));
    element.ariaBusy = null;
  });
  return element;
}

/** @param {string} title @param {Child} content */
export function modal(title, content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Longer than the gap within a double click, and shorter than it takes to read the question. */
const armingMilliseconds = 600;

/**
 * A button for what cannot be undone. It wakes a moment after it is offered and ignores the second click of
 * a double click, so that a press that was meant for whatever stood there before does not land on it.
 * @param {string} label @param {string} tone @param {() => unknown} [onclick] Without it, the button submits its form.
 */
export function confirmButton(label, tone, onclick) {
  const element = h("button", { type: onclick ? "button" : "submit", class: tone, disabled: true }, label);
  element.addEventListener("click", (event) => (event.detail > 1 ? event.preventDefault() : onclick?.()));
  let arming = 0;
  /** @param {string} [text] */
  function withdraw(text) {
    clearTimeout(arming);
    element.disabled = true;
    if (text) element.textContent = text;
  }
  /** @param {string} [text] */
  function offer(text) {
    withdraw(text);
    arming = setTimeout(() => (element.disabled = false), armingMilliseconds);
  }
  return { element, offer, withdraw };
}

/** A dialog that closes once its action has worked. @param {string} title @param {Child[]} fields @param {string | HTMLButtonElement} submit @param {() => Promise<unknown>} action */
export function ask(title, fields, submit, action) {
  const buttons = div("buttons", button("Cancel", () => dialog.close()), typeof submit === "string" ? h("button", { class: "primary" }, submit) : submit);
  /** @type {HTMLDialogElement} */
  const dialog = modal(title, form(() => action().then(() => dialog.close()), ...fields, buttons));
}

/** @param {string} words */
export function toast(words) {
  const note = div("toast", words);
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), 4000);
}
