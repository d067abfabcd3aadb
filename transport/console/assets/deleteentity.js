import { call, get, maySomewhere } from "./api.js";
import { askToDelete } from "./deletion.js";
import { div, h } from "./dom.js";
import { listAddress } from "./entities.js";
import { count, plural } from "./format.js";
import { toast } from "./widgets.js";

const mostNamed = 5;

/** Warns of the entities that forward to one, as far as the user may see them. @param {string} path */
async function forwardWarning(path) {
  const { entities, total } = await get("entities", { forwardsTo: path, top: mostNamed });
  const names = entities.map((entity) => entity.path).join(", ") + (total > mostNamed ? ` and ${count(total - mostNamed)} more` : "");
  return total > 0 && div("notice warn", `${names} ${total === 1 ? "forwards" : "forward"} to it. What would have come here will be dead-lettered there.`);
}

/** @param {string} path @param {import("./types.js").Kind} kind */
export const deleteEntity = (path, kind) => askToDelete({
  name: path, kind,
  async count() {
    const [contents, warning] = await Promise.all([get("contents", { path }), kind !== "subscription" && maySomewhere("Monitor") && forwardWarning(path)]);
    const { id, messages, subscriptions, archived = 0 } = contents;
    const sentence = h("p", {}, `This deletes the ${kind} with `, kind === "topic" && `its ${plural(subscriptions, "subscription")} and `,
      `${plural(messages, "message")}, counting dead letters`, archived > 0 && `, and the ${count(archived)} in its archive`, ". It cannot be undone.");
    return { limits: { id, messages, subscriptions }, loss: [sentence, warning] };
  },
  async remove(limits) {
    await call("DELETE", "entity", { path, ...limits });
    toast(`Deleted ${path}.`);
    location.replace(listAddress(path));
  },
});
