// Keeps a form from replacing what someone else saved meanwhile, unless the user has seen that and agrees.
import { div, fill, h } from "./dom.js";
import { input } from "./widgets.js";

export function conflictGuard() {
  const element = div("slot notice warn stack");
  const consent = input({ type: "checkbox" });
  /** @type {string | undefined} */
  let shown;
  return {
    element,
    /**
     * Shows the other change and throws, unless the user has agreed to replace this very one.
     * @param {string} identity Differs for every other change. @param {import("./dom.js").Child} theirs
     */
    requireConsent(identity, theirs) {
      if (consent.checked && shown === identity) return;
      [shown, consent.checked] = [identity, false];
      fill(element, theirs, h("label", { class: "check" }, consent, "Save mine in its place"));
      throw new Error("Nothing was saved, since someone else changed this while you were editing.");
    },
  };
}
