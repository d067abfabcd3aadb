// Dialogs, and the guards that keep a slip of the hand from confirming one or discarding it.
import { div, fill, h } from "./dom.js";
import { button, form } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/**
 * Escape closes it only until something is typed into it, and not while its form is at work.
 * @param {string} title @param {Child} content @param {string} [whyItStays] Keeps Escape from closing it at all.
 */
export function modal(title, content, whyItStays = "") {
  const hint = h("p", { class: "slot muted kept", role: "status" });
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content, hint);
  /** @param {Event} event */
  function keep(event) {
    if (whyItStays || dialog.querySelector("form[aria-busy]")) event.preventDefault();
    fill(hint, whyItStays);
    hint.scrollIntoView({ block: "nearest" });
  }
  dialog.addEventListener("input", () => (whyItStays ||= "Escape keeps what you typed. Use the buttons to leave."));
  // A browser lets a page refuse only one cancel event in a row, so the key is stopped before it becomes one.
  dialog.addEventListener("keydown", (event) => event.key === "Escape" && keep(event));
  dialog.addEventListener("cancel", keep);
  // The second click of a double click was meant for whatever stood there before the dialog opened.
  dialog.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target instanceof HTMLButtonElement && event.target.type === "submit") event.preventDefault();
  });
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
  return dialog;
}

/** Asks before a step that cannot be undone. @param {string} question @param {Child[]} effects @param {string} verb @param {() => Promise<unknown>} action */
export function askToDestroy(question, effects, verb, action) {
  const confirm = confirmButton(verb, "destroy");
  ask(question, effects, confirm.element, action);
  confirm.offer();
}
