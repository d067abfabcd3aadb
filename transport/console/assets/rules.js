// A subscription's rules, and trying a filter against a sample message.
import { call, get, may, user } from "./api.js";
import { div, fill, h, reload, span } from "./dom.js";
import { messageEditor } from "./editor.js";
import { text, words } from "./format.js";
import { facts } from "./values.js";
import { ask, badge, button, card, confirmButton, field, form, heading, input, pager, problem, table, textarea } from "./widgets.js";

/** @import { Message, Rule } from "./types.js" */

const pageSize = 50;

/** @param {Rule} rule */
const describe = ({ sql, correlation }) =>
  sql ?? Object.entries({ ...correlation?.fields, ...correlation?.properties }).map(([name, value]) => `${name} = ${text(value)}`).join(", ");

/** @param {Rule} rule A correlation filter stays as it is. */
function ruleEditor(rule) {
  const sql = textarea(3, describe(rule), "region = 'eu' AND total > 100");
  // An input would drop the line breaks of an action that an SDK wrote.
  const action = textarea(2, rule.action ?? "", "SET priority = 'high'");
  Object.assign(sql, { required: true, disabled: Boolean(rule.correlation) });
  return {
    fields: [field(rule.correlation ? "Correlation filter" : "SQL filter", sql), field("Action", action, "Optional.")],
    rule: () => ({ ...rule, sql: rule.correlation ? undefined : sql.value.trim(), action: action.value.trim() }),
  };
}

/** @param {Rule} rule @param {Message["properties"]} [properties] */
function trial(rule, properties) {
  const editor = ruleEditor(rule);
  const sample = messageEditor({ properties });
  const verdict = h("div", { class: "slot stack", role: "status" });
  async function run() {
    fill(verdict);
    const { matches, failure, message } = /** @type {{matches: boolean, failure?: string, message?: Message}} */ (
      await call("POST", "try-rule", { path: user().scope }, `{"rule":${JSON.stringify(editor.rule())},"message":${sample.json()}}`));
    if (failure) fill(verdict, div("notice bad", `The rule fails on this message: ${failure}`));
    else fill(verdict, div(matches ? "notice good" : "notice", matches ? "The message matches." : "The message does not match."));
    if (!failure && message && editor.rule().action) {
      const system = /** @type {const} */ (["subject", "messageId", "sessionId", "correlationId", "to", "replyTo", "timeToLive"]);
      verdict.append(h("h3", {}, "After the action"), facts(Object.entries({ ...Object.fromEntries(system.map((name) => [words(name), message[name]])), ...message.properties })));
    }
  }
  return form(run, div("columns", div("stack", h("h3", {}, "Rule"), editor.fields), div("stack", h("h3", {}, "Sample message"), sample.fields)),
    verdict, div("buttons", h("button", { class: "primary" }, "Try")));
}

/** @type {import("./app.js").Page} */
export const filterPage = () => [
  heading("Try a filter", span("muted", "Nothing is sent or stored")),
  div("card", trial({ sql: "region = 'eu' AND total > 100" }, { region: "eu", total: 120 })),
];

/** @param {string} path @param {Rule} [existing] */
function editRule(path, existing) {
  const name = input({ required: true, value: existing?.name ?? "", disabled: Boolean(existing) });
  const editor = ruleEditor(existing ?? { sql: "" });
  ask(existing ? "Edit rule" : "New rule", [field("Name", name), editor.fields], "Save",
    () => call(existing ? "PUT" : "POST", "rule", { path }, { ...editor.rule(), name: name.value.trim() }).then(reload));
}

/** @param {string} path @param {Rule} rule */
function deleteRule(path, { name }) {
  const confirm = confirmButton("Delete", "destroy");
  ask(`Delete the rule ${name}?`, [h("p", {}, "Messages that only this rule matches will no longer reach the subscription.")],
    confirm.element, () => call("DELETE", "rule", { path, name }).then(reload));
  confirm.offer();
}

/** @param {string} path */
export function rulesTab(path) {
  const list = div("");
  const bench = div("slot");
  /** @param {Rule} rule */
  function tryRule(rule) {
    fill(bench, card(`Try ${rule.name}`, trial(rule)));
    bench.querySelector(/** @type {"input"} */ ("textarea:enabled, input"))?.focus();
  }
  /** @param {number} skip */
  async function load(skip) {
    try {
      const { rules } = await get("rules", { path, skip, top: pageSize + 1 });
      const more = rules.length > pageSize;
      fill(list, table([
        ["Name", "name", (rule) => rule.name],
        ["Filter", "wide", (rule) => [rule.correlation && badge("Correlation"), h("code", { title: describe(rule) }, describe(rule))]],
        ["Action", "half", (rule) => rule.action && h("code", { title: rule.action }, rule.action)],
        ["", "number", (rule) => div("actions small", button("Try", () => tryRule(rule)),
          may("Manage", path) && [button("Edit", () => editRule(path, rule)), button("Delete…", () => deleteRule(path, rule), "danger")])],
      ], rules.slice(0, pageSize), (rule) => rule.name ?? "", "With no rule, this subscription receives nothing."),
      (more || skip > 0) && pager(`From ${skip + 1}`, skip > 0 && (() => load(skip - pageSize)), more && (() => load(skip + pageSize))));
    } catch (error) {
      fill(list, problem(error));
    }
  }
  void load(0);
  return [card("Rules", list, may("Manage", path) && button("New rule", () => editRule(path))), bench];
}
