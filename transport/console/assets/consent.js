// Keeps a form from saving what would do harm, until the user has seen the harm and agrees.
import { div, fill, h } from "./dom.js";
import { input } from "./widgets.js";

/** @param {string} agreement Labels the box to tick. @param {string} refusal Says why nothing was saved. */
export function consentGuard(agreement, refusal) {
  const element = div("slot notice warn stack");
  const consent = input({ type: "checkbox" });
  /** @type {string | undefined} */
  let shown;
  return {
    element,
    /**
     * Shows the harm and throws, unless the user has agreed to this very one.
     * @param {string} identity Differs for every other harm. @param {import("./dom.js").Child} harm
     */
    requireConsent(identity, harm) {
      if (consent.checked && shown === identity) return;
      [shown, consent.checked] = [identity, false];
      fill(element, harm, h("label", { class: "check" }, consent, agreement));
      throw new Error(refusal);
    },
  };
}

/** Guards what someone else saved meanwhile. */
export const conflictGuard = () => consentGuard("Save mine in its place", "Nothing was saved, since someone else changed this while you were editing.");
