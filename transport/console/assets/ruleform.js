// The controls for a rule. Its two parts, the filter and the action, are changed independently of each other.
import { div, h } from "./dom.js";
import { words } from "./format.js";
import { propertyEditor } from "./properties.js";
import { literal } from "./values.js";
import { field, input, select, textarea } from "./widgets.js";

/** @import { Rule, Value } from "./types.js" */

const correlationFields = ["Label", "CorrelationId", "MessageId", "SessionId", "ContentType", "To", "ReplyTo", "ReplyToSessionId"];

/** Filters say Label for what everything else calls the subject. @param {string} name */
const fieldLabel = (name) => (name === "Label" ? "Subject" : words(name));

/** @type {Record<"filter" | "action", (rule: Rule) => Rule>} */
export const parts = {
  filter: ({ sql, parameters, correlation }) => ({ sql, parameters, correlation }),
  action: ({ action, actionParameters }) => ({ action, actionParameters }),
};

/** @param {Record<string, Value>} [values] @param {string} [prefix] */
const equations = (values = {}, prefix = "") => Object.entries(values).map(([name, value]) => `${prefix}${name} = ${literal(value)}`);

/** @param {string} source @param {Record<string, Value>} [parameters] */
const withParameters = (source, parameters) => (parameters ? `${source.trim()} with ${equations(parameters).join(", ")}` : source.trim());

/** @type {Record<keyof typeof parts, (rule: Rule) => string>} */
export const describe = {
  filter: ({ sql = "", parameters, correlation }) =>
    (correlation ? [...equations(correlation.fields, "sys."), ...equations(correlation.properties)].join(", ") : withParameters(sql, parameters)),
  action: ({ action = "", actionParameters }) => withParameters(action, actionParameters),
};

/** Only rules from an SDK have parameters, and only they get the controls. @param {string} label @param {Record<string, Value>} [parameters] */
function parameterEditor(label, parameters) {
  const editor = parameters && propertyEditor(label, parameters);
  return { element: editor?.element, read: () => editor && JSON.parse(editor.json()) };
}

/** @param {Rule["correlation"]} correlation */
function correlationEditor({ fields = {}, properties } = {}) {
  const controls = correlationFields.map((name) => ({ name, control: input({ value: fields[name] }) }));
  const editor = propertyEditor("Properties that must be equal", properties);
  return {
    element: h("fieldset", { class: "stack", "aria-label": "Correlation filter" },
      h("small", {}, "A message matches if it has every value that is filled in."),
      div("grid pairs", controls.map(({ name, control }) => field(fieldLabel(name), control))), editor.element),
    read: () => ({
      // An SDK can ask for a field that is empty, which looks here like one that is not asked for.
      fields: Object.fromEntries(controls.filter(({ name, control }) => control.value || fields[name] === "").map(({ name, control }) => [name, control.value])),
      properties: JSON.parse(editor.json()),
    }),
  };
}

/** @param {Rule} rule */
export function ruleForm(rule) {
  const kind = select([["sql", "SQL"], ["correlation", "Correlation"]], rule.correlation ? "correlation" : "sql", { onchange: showKind });
  const sql = Object.assign(textarea(3, rule.sql, "region = 'eu' AND total > 100"), { required: true });
  // An input would drop the line breaks of an action that an SDK wrote.
  const action = textarea(2, rule.action, "SET priority = 'high'");
  const [parameters, actionParameters] = [parameterEditor("Parameters of the filter", rule.parameters), parameterEditor("Parameters of the action", rule.actionParameters)];
  const sqlPart = div("stack", field("SQL filter", sql), parameters.element);
  const correlation = correlationEditor(rule.correlation);
  function showKind() {
    sqlPart.hidden = sql.disabled = kind.value !== "sql";
    correlation.element.hidden = !sqlPart.hidden;
  }
  showKind();

  /** Blank lines at the start stay, so that the line of an error is the one that the user sees. @returns {Rule} */
  const read = () => ({
    ...(kind.value === "sql" ? { sql: sql.value.trimEnd(), parameters: parameters.read() } : { correlation: correlation.read() }),
    action: action.value.trimEnd(), actionParameters: actionParameters.read(),
  });
  const initial = read();
  return {
    fields: [field("Kind of filter", kind), sqlPart, correlation.element, field("Action", action, "Optional."), actionParameters.element],
    read,
    editedParts: () => differingParts(initial, read()),
  };
}

/** @param {Rule} one @param {Rule} other */
export const differingParts = (one, other) =>
  /** @type {const} */ (["filter", "action"]).filter((part) => JSON.stringify(parts[part](one)) !== JSON.stringify(parts[part](other)));
