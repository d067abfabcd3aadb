// Tries a rule against a sample message.
import { call, user } from "./api.js";
import { div, fill, h, span } from "./dom.js";
import { messageEditor } from "./editor.js";
import { words } from "./format.js";
import { ruleForm } from "./ruleform.js";
import { facts, showField } from "./values.js";
import { form, heading } from "./widgets.js";

/**
 * @import { Message, Rule, Value } from "./types.js"
 * @typedef {{matches: boolean, failure?: string, message?: Message}} Result
 */

/** Shows every field that the node reports, so that none which an action can set is missed. @param {Message} message */
function afterAction({ properties = {}, ...fields }) {
  const system = /** @type {[string, Value][]} */ (Object.entries(fields).filter(([name]) => !/^(body|amqp|sequenceNumber)/.test(name)));
  return [h("h3", {}, "After the action"), facts(system.map(([name, value]) => [words(name), value]), showField), facts(Object.entries(properties))];
}

/** @param {Rule} rule @param {Result} result */
function verdictOn(rule, { matches, failure, message }) {
  if (failure) return div("notice bad", `The ${matches ? "action" : "filter"} fails on this message: ${failure}`);
  if (!matches) return div("notice", "The message does not match.");
  return [div("notice good", "The message matches."), rule.action && message && afterAction(message)];
}

/** @param {Rule} rule @param {Partial<Message>} [message] */
export function trial(rule, message) {
  const editor = ruleForm(rule);
  const sample = messageEditor(message);
  const verdict = h("div", { class: "slot stack", role: "status" });
  let asking = new AbortController();

  /** An answer is true only of what was there when it was asked for. */
  function forget() {
    asking.abort();
    asking = new AbortController();
    fill(verdict);
    element.querySelector("[role=alert]")?.remove();
  }

  async function run() {
    forget();
    const [tried, { signal }] = [editor.read(), asking];
    try {
      const result = await call("POST", "try-rule", { path: user().scope }, `{"rule":${JSON.stringify(tried)},"message":${sample.json()}}`, signal);
      fill(verdict, verdictOn(tried, /** @type {Result} */ (result)));
      verdict.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  const element = form(run,
    div("columns", h("fieldset", { class: "stack", "aria-label": "Rule" }, h("h3", {}, "Rule"), editor.fields),
      h("fieldset", { class: "stack", "aria-label": "Sample message" }, h("h3", {}, "Sample message"), sample.fields)),
    verdict, div("buttons", h("button", { class: "primary" }, "Try")));
  element.addEventListener("input", forget);
  return element;
}

/** @type {import("./app.js").Page} */
export const filterPage = () => [
  heading("Try a filter", span("muted", "Nothing is sent or stored")),
  div("card", trial({ sql: "region = 'eu' AND total > 100" }, { properties: { region: "eu", total: 120 } })),
];
