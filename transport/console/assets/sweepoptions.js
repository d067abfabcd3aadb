// The fields that say which messages a purge, a redrive or a replay takes.
import { div, h } from "./dom.js";
import { momentEditor } from "./editor.js";
import { placeOf } from "./paths.js";
import { field, input } from "./widgets.js";

/** @typedef {{action: "redrive" | "purge", path: string, criteria?: import("./criteria.js").Criteria, sequence?: number}} Target */

/** A sweep has no conditions on ids, so they become part of its filter. @param {import("./criteria.js").Criteria} criteria */
function filterOf({ where = "", messageId, correlationId }) {
  const ids = Object.entries({ MessageId: messageId, CorrelationId: correlationId }).flatMap(([name, id]) => (id ? `sys.${name} = '${id.replaceAll("'", "''")}'` : []));
  return ids.length === 0 ? where : ids.concat(where ? `(${where})` : []).join(" AND ");
}

/** @param {Target} target @param {() => unknown} changed Is called when what was counted no longer holds. */
export function sweepOptions({ action, path, criteria = {}, sequence }, changed) {
  const { entity, tab } = placeOf(path);
  const isArchive = tab === "archive";
  const isReplay = isArchive && action === "redrive";
  const { reason, session } = criteria;
  const where = input({ class: "code", placeholder: "region = 'eu'", value: filterOf(criteria), oninput: changed });
  const [since, until] = [momentEditor("Archived since"), momentEditor("Archived before")];
  const to = input({ placeholder: entity, oninput: changed });
  const rate = input({ type: "number", min: 1, placeholder: "No limit" });
  const keep = input({ type: "checkbox", oninput: changed });
  const keeping = h("label", { class: "check", hidden: true }, keep, "Keep those that are in the archive");
  const taken = ["where", "messageId", "correlationId", "reason", "session", ...(isArchive ? ["since", "until"] : [])];
  const isWider = Object.keys(criteria).some((name) => !taken.includes(name));
  for (const [editor, moment] of /** @type {const} */ ([[since, criteria.since], [until, criteria.until]])) {
    editor.set(isArchive ? moment : undefined);
    editor.control.addEventListener("input", changed);
  }
  return {
    isWider,
    element: h("fieldset", { class: "stack", hidden: Boolean(sequence) && !isReplay },
      reason !== undefined && h("p", { class: "muted cause" }, reason ? ["With the reason ", h("code", {}, reason)] : "Those without a reason"),
      session !== undefined && h("p", { class: "muted cause" }, "In the session ", h("code", {}, session)),
      isWider && div("notice warn", "This can take more than your search found. Only the conditions that are shown here apply."),
      !sequence && field("Only messages that match", where, "An SQL filter. Optional."),
      div("grid",
        !sequence && isArchive && [since.element, until.element],
        isReplay && field("To another queue", to, "Optional."),
        !sequence && action === "redrive" && field("Messages a second", rate)),
      keeping),
    /** @returns {import("./sweepsteps.js").Choice} */
    choice: () => ({
      from: sequence, through: sequence, where: where.value.trim(), reason, session, since: since.value(), until: until.value(), keepArchive: keep.checked || undefined,
    }),
    to: () => to.value.trim() || undefined,
    rate: () => Number(rate.value),
    offerToKeepArchive: () => void (keeping.hidden = false),
  };
}
