// The conditions of a search: a form for them, which keeps them in the address.
import { div, fill, h, span } from "./dom.js";
import { momentEditor } from "./editor.js";
import { capital, time, words } from "./format.js";
import { badge, button, field, input, select } from "./widgets.js";

/**
 * @typedef {typeof criterionNames[number]} Name
 * @typedef {Partial<Record<Name, string>>} Criteria
 * @typedef {{element: HTMLElement, control: HTMLInputElement | HTMLSelectElement, value: () => string | undefined, set: (value: string | undefined) => void}} Editor
 */

/** The address and the API use the same names. */
export const criterionNames = /** @type {const} */ (["contains", "where", "messageId", "correlationId", "state", "reason", "session", "since", "until"]);

const states = ["active", "locked", "deferred", "scheduled", "retrying"];

/** Only a reason and a session can be asked to be empty. @param {{get: (name: Name) => string | undefined}} state @returns {Criteria} */
export const criteriaOf = (state) => Object.fromEntries(criterionNames.flatMap((name) => {
  const value = state.get(name);
  return value || (value === "" && (name === "reason" || name === "session")) ? [[name, value]] : [];
}));

/** @param {Criteria} criteria */
export const isSearch = (criteria) => Object.keys(criteria).length > 0;

/** @param {Name} name @param {string} value */
const describe = (name, value) => `${words(name)}: ${name === "since" || name === "until" ? time(value) : value.slice(0, 100) || "none"}`;

/** @param {string} label @param {Editor["control"]} control @returns {Editor} */
function plainEditor(label, control) {
  const placeholder = control.getAttribute("placeholder") ?? "";
  return {
    control,
    element: field(label, control),
    value: () => (control.value.trim() ? control.value : undefined),
    set(value) {
      control.value = value ?? "";
      control.setAttribute("placeholder", value === "" ? "Those with none" : placeholder);
    },
  };
}

/** @param {string} timed What happened to a message at its time. @returns {Record<Name, () => Editor>} */
const editors = (timed) => ({
  contains: () => plainEditor("Text in the body", input({ type: "search", placeholder: "Case matters" })),
  where: () => plainEditor("SQL filter", input({ class: "code", placeholder: "region = 'eu'" })),
  messageId: () => plainEditor("Message id", input()),
  correlationId: () => plainEditor("Correlation id", input()),
  state: () => plainEditor("State", select([["", "Any"], ...states.map((state) => /** @type {[string, string]} */ ([state, capital(state)]))], "")),
  reason: () => plainEditor("Dead-letter reason", input()),
  session: () => plainEditor("Session", input()),
  since: () => momentEditor(`${timed} since`),
  until: () => momentEditor(`${timed} before`),
});

/**
 * @param {object} options
 * @param {Name[]} options.first Are always in view, and the others folded away.
 * @param {Name[]} [options.without] @param {string} [options.timed] @param {HTMLElement} [options.extra] One more folded field.
 * @param {(criteria: Record<Name, string | undefined>) => unknown} search
 */
export function searchForm({ first, without = [], timed = "Enqueued", extra }, search) {
  const names = [...first, ...criterionNames.filter((name) => !first.includes(name) && !without.includes(name))];
  const fields = names.map((name) => ({ name, ...editors(timed)[name](), shown: "" }));
  const [inView, folded] = [fields.slice(0, first.length), fields.slice(first.length)];
  const inForce = span("in-force");
  const more = h("details", {}, h("summary", {}, "More conditions", inForce), div("grid", folded.map(({ element }) => element), extra));
  const none = /** @type {Record<Name, undefined>} */ (Object.fromEntries(criterionNames.map((name) => [name, undefined])));
  const clear = button("Clear", () => {
    element.reset();
    search(none);
    submit.focus();
  });
  const submit = h("button", { class: "primary" }, "Search");
  /** @type {Criteria} */
  let current = {};

  /** A field cannot hold an empty reason or a line break, so one that was left alone keeps its condition. @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    search({ ...none, ...Object.fromEntries(fields.map(({ name, control, shown, value }) => [name, control.value === shown ? current[name] : value()])) });
  }

  const element = h("form", { class: "card search", role: "search", onsubmit },
    div("conditions", inView.map((each) => each.element), div("actions", clear, submit)), more);
  return {
    element,
    /** @param {Criteria} criteria @param {string} [extraInForce] Describes the extra field, if it is set. */
    show(criteria, extraInForce) {
      current = criteria;
      for (const each of fields) {
        each.set(criteria[each.name]);
        each.shown = each.control.value;
      }
      // A condition that is folded away must not narrow the list unseen.
      fill(inForce, folded.map(({ name }) => name in criteria && badge(describe(name, criteria[name] ?? ""), "accent")), extraInForce && badge(extraInForce, "accent"));
      clear.hidden = !isSearch(criteria) && !extraInForce;
    },
  };
}
