// Edits application properties, as rows of a name, a type and a value.
import { div, h } from "./dom.js";
import { text } from "./format.js";
import { typeOf } from "./values.js";
import { button, input, select, textarea } from "./widgets.js";

/** @import { Value } from "./types.js" */

/** Each type of transport/jsonl, the common ones first, with how its values are written. @type {Record<string, string>} */
const examples = {
  string: "Text", int64: "42", float64: "4.2", boolean: "true or false", timestamp: "2031-03-04T05:06:07Z", uuid: "00000000-0000-0000-0000-000000000000",
  null: "No value", int8: "42", int16: "42", int32: "42", uint8: "42", uint16: "42", uint32: "42", uint64: "42", float32: "4.2", decimal: "4.20",
  char: "A code point, as 65", timespan: "Ticks of 100 ns", datetimeoffset: "2031-03-04T05:06:07Z", symbol: "Text", uri: "https://example.com/",
  binary: "Base64", amqp: "Base64",
};

/** A value stays text on its way to the node, since JavaScript would round a long number. @param {string} type @param {string} written */
function typed(type, written) {
  if (type === "null") return null;
  return type === "string" ? written : { type, value: type === "symbol" ? written : written.trim() };
}

/** @param {string} name @param {Value} original @param {() => unknown} remove */
function propertyRow(name, original, remove) {
  const nameInput = input({ value: name, placeholder: "Name", "aria-label": "Property name" });
  const type = select(Object.keys(examples).map((each) => [each, each]), typeOf(original), { "aria-label": "Property type", onchange: followType });
  const value = textarea(1, original === null ? "" : text(original));
  value.ariaLabel = "Property value";
  function followType() {
    value.placeholder = examples[type.value];
    value.disabled = type.value === "null";
  }
  followType();
  // A control changes line breaks, and some values are more than their text, so what was not edited is passed on as it came.
  const shown = { name: nameInput.value, value: value.value };
  return {
    element: div("property", nameInput, type, value, h("button", { type: "button", class: "quiet", "aria-label": "Remove the property", onclick: remove }, "×")),
    isBlank: () => !nameInput.value && !value.value,
    name: () => (nameInput.value === shown.name ? name : nameInput.value),
    value: () => (value.value === shown.value && type.value === typeOf(original) ? original : typed(type.value, value.value)),
  };
}

/** @param {string} label @param {Record<string, Value>} [properties] */
export function propertyEditor(label, properties = {}) {
  /** @type {Set<ReturnType<typeof propertyRow>>} */
  const rows = new Set();
  const list = div("slot properties");
  const adder = button("Add a property", () => add("", "").querySelector("input")?.focus());

  /** @param {string} name @param {Value} value */
  function add(name, value) {
    const row = propertyRow(name, value, () => {
      rows.delete(row);
      row.element.remove();
      adder.focus();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    });
    rows.add(row);
    return list.appendChild(row.element);
  }

  for (const [name, value] of Object.entries(properties)) add(name, value);
  return {
    element: h("fieldset", { class: "property-editor" }, h("legend", {}, label), list, div("small", adder)),
    /** A JSON object, in the order of the rows. */
    json() {
      const members = new Map();
      for (const row of [...rows].filter((each) => !each.isBlank())) {
        if (!row.name()) throw new Error("A property has a value but no name.");
        if (members.has(row.name())) throw new Error(`There are two properties named ${row.name()}.`);
        members.set(row.name(), `${JSON.stringify(row.name())}:${JSON.stringify(row.value())}`);
      }
      return `{${[...members.values()].join(",")}}`;
    },
  };
}
