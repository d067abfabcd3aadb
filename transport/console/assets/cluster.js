// Watches the cluster for as long as the user is signed in, so that no page misses a failover.
import { get } from "./api.js";
import { h, patch, route } from "./dom.js";
import { plural } from "./format.js";
import { poll } from "./poll.js";
import { badge } from "./widgets.js";

/** @import { Member, Status } from "./types.js" */

const mostEvents = 50;

/** Fires "change" after every look. */
export const cluster = Object.assign(new EventTarget(), {
  status: /** @type {Status | undefined} */ (undefined),
  /** Why status is out of date, if it is. */
  failure: "",
  /** Newest first. */
  events: /** @type {{at: string, text: string, tone: string}[]} */ ([]),
});

/** @param {Member} node @returns {[label: string, tone: string]} */
export function health(node) {
  if (!node.reachable) return ["unreachable", "bad"];
  return node.healthy ? ["healthy", "good"] : ["not in sync", "warn"];
}

/** @param {string} text @param {string} tone */
function note(text, tone) {
  cluster.events = [{ at: new Date().toISOString(), text, tone }, ...cluster.events].slice(0, mostEvents);
}

/** @param {Status | undefined} before @param {Status} now */
function compare(before, now) {
  if (!before) return note(now.leader ? `${now.leader} leads in term ${now.term}` : "There is no leader", "");
  for (const node of now.nodes) {
    const earlier = before.nodes.find(({ name }) => name === node.name);
    const [label, tone] = health(node);
    if (!earlier) note(`${node.name} joined`, "");
    else if (health(earlier)[0] !== label) note(`${node.name} is ${label}`, tone);
  }
  for (const { name } of before.nodes) if (!now.nodes.some((node) => node.name === name)) note(`${name} left`, "");
  if (now.leader && (now.leader !== before.leader || now.term !== before.term)) note(`${now.leader} became leader in term ${now.term}`, "good");
  if (before.leader && !now.leader) note("There is no leader", "bad");
}

function summary() {
  const { status, failure } = cluster;
  if (failure || !status) return badge("No contact", "dot bad");
  if (!status.leader) return badge("No leader", "dot bad");
  if (status.problem) return badge("Not serving", "dot bad");
  const unwell = status.nodes.filter((node) => !node.healthy).length;
  return unwell ? badge(`${plural(unwell, "node")} unhealthy`, "dot warn") : badge("Healthy", "dot good");
}

/** Returns the indicator for the top bar. @param {AbortSignal} signedIn */
export function watchCluster(signedIn) {
  const indicator = h("a", { href: route(""), "aria-live": "polite" });
  Object.assign(cluster, { status: undefined, failure: "", events: [] });
  poll(signedIn, async (wanted) => {
    const status = await get("status", {}, wanted);
    compare(cluster.status, status);
    cluster.status = status;
  }, 500, (trouble) => {
    if (trouble && !cluster.failure) note("Lost contact with the node", "bad");
    cluster.failure = trouble;
    patch(indicator, summary());
    cluster.dispatchEvent(new Event("change"));
  });
  return indicator;
}
