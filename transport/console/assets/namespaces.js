// The list of namespaces, which only the owners of default see.
import { pageState } from "./address.js";
import { get } from "./api.js";
import { div, h, patch, span } from "./dom.js";
import { bytes, capital, plural } from "./format.js";
import { originOf } from "./namespaceaddress.js";
import { changeNamespace, createNamespace, deleteNamespace } from "./namespacechanges.js";
import { poll } from "./poll.js";
import { rebalance } from "./rebalance.js";
import { badge, button, heading, searchBox, table } from "./widgets.js";

/** @import { Copy, Namespace } from "./types.js" */

/** @param {Namespace} namespace */
function condition({ state, leader, problem, copies, leaving }) {
  if (state !== "ready") return badge(capital(state), "dot");
  if (!leader) return badge("No leader", "dot bad");
  if (leaving.length > 0 || copies.some((copy) => copy.role === "joining")) return badge("Moving", "dot warn");
  return problem || copies.some((copy) => !copy.healthy) ? badge("Degraded", "dot warn") : badge("Healthy", "dot good");
}

/** @param {Copy} copy */
function copyBadge({ node, role, healthy, leaving }) {
  const note = (leaving && "leaving") || (role === "joining" && role) || (!healthy && "unhealthy") || (role !== "follower" && role);
  return badge(note ? `${node}, ${note}` : node, note === "leader" ? "accent" : note === "unhealthy" ? "bad" : "");
}

/** @param {Namespace} namespace */
function title(namespace) {
  const origin = originOf(namespace);
  return [
    origin && namespace.name !== "default" ? h("a", { class: "name", href: `${origin}${location.pathname}`, target: "_blank" }, namespace.name) : span("name", namespace.name),
    namespace.hosts.length > 0 && div("note", namespace.hosts.join(", ")),
    namespace.problem && div("note warn", namespace.problem),
  ];
}

/** @type {import("./app.js").Page} */
export function namespacesPage(_query, open) {
  const state = pageState(open, ["search"], draw);
  const search = searchBox("Search by name, host or node", (typed) => state.replace({ search: typed }));
  const list = div("listing");
  /** @type {Namespace[] | undefined} */
  let known;

  /** @param {Namespace} namespace */
  const actions = (namespace) => div("actions small",
    namespace.state === "ready" && button("Change", () => changeNamespace(namespace, notice.now)),
    namespace.name !== "default" && button("Delete…", () => deleteNamespace(namespace, notice.now), "danger"));

  function draw() {
    search.value = state.get("search") ?? "";
    if (!known) return;
    const wanted = search.value.trim().toLowerCase();
    const found = known.filter(({ name, hosts, nodes }) => [name, ...hosts, ...nodes].some((text) => text.toLowerCase().includes(wanted)));
    patch(list, table([
      ["Name", "title half", title],
      ["State", "plain", condition],
      ["Copies", "long", ({ copies }) => copies.map(copyBadge)],
      ["Tier", "muted", ({ tier }) => tier],
      ["Size", "number muted", (namespace) => bytes(namespace.bytes) + (namespace.maxSizeInMegabytes ? ` of ${bytes(namespace.maxSizeInMegabytes * 2 ** 20)}` : "")],
      ["", "number", actions],
    ], found, ({ id, hosts, replicas, maxSizeInMegabytes }) => [id, hosts, replicas, maxSizeInMegabytes].join(" "), "Nothing matches."),
    h("footer", { class: "muted" }, plural(found.length, "namespace")));
  }

  const notice = poll(open, async (wanted) => {
    known = (await get("namespaces", {}, wanted)).namespaces;
    draw();
  }, 2000);
  draw();
  return [
    heading("Namespaces", button("Rebalance…", () => rebalance(notice.now)), button("New namespace", () => createNamespace(notice.now), "primary")),
    notice, div("card", h("header", { class: "tools" }, search), list),
  ];
}
