import { get, maySomewhere } from "./api.js";
import { charts } from "./chart.js";
import { cluster, health } from "./cluster.js";
import { div, h, patch, route, span } from "./dom.js";
import { deadLetters, entityLink } from "./entities.js";
import { bytes, capital, count, plural, time } from "./format.js";
import { badge, card, figure, heading, poll, problem, stat, table } from "./widgets.js";

/** @param {import("./types.js").Member} node */
function nodeCard(node) {
  const [label, tone] = health(node);
  /** @param {string} name @param {string} value */
  const fact = (name, value) => h("div", {}, h("dt", {}, name), h("dd", {}, node.reachable ? value : "–"));
  return h("section", { class: `card node ${node.role} ${node.reachable ? "" : "down"}`, "aria-label": `Node ${node.name}` },
    div("title", h("h2", {}, node.name), badge(capital(node.role), node.role === "leader" ? "accent" : ""), badge(capital(label), `dot plain ${tone}`)),
    div("muted", [node.address, node.region, node.version].filter(Boolean).join(" · ")),
    h("dl", {}, fact("Applied", count(node.appliedIndex)), fact("Lag", count(node.lag)), fact("Voter", node.voter ? "Yes" : "No")));
}

/** @param {AbortSignal} open @param {HTMLElement} events */
function namespace(open, events) {
  const stats = div("card stats");
  const busiest = div("");
  const graphs = charts("");
  const failure = poll(open, async () => {
    const [deepest, dead] = await Promise.all([get("entities", { sort: "active", top: 6 }), get("entities", { sort: "deadLettered", top: 3 })]);
    if (open.aborted) return;
    const { counts } = deepest;
    graphs.add(deepest);
    patch(stats, stat("Entities", count(deepest.total)), stat("Active messages", count(counts.active)), stat("Scheduled", count(counts.scheduled)),
      stat("Dead letters", span(deadLetters(counts) ? "bad" : "", count(deadLetters(counts)))),
      stat("Receivers", count(counts.receivers)), stat("Stored", bytes(counts.bytes)));
    const rows = [...dead.entities.filter((entity) => deadLetters(entity.counts)), ...deepest.entities.filter((entity) => entity.counts.active)];
    patch(busiest, table([
      ["Name", "wide", (entity) => entityLink(entity.path)],
      ["Active", "number", (entity) => figure(entity.counts.active)],
      ["Dead letters", "number", (entity) => figure(deadLetters(entity.counts), "bad")],
    ], [...new Map(rows.map((entity) => [entity.path, entity])).values()].slice(0, 6), (entity) => entity.path, "No messages are waiting."));
  });
  return [failure, stats, graphs.element, div("columns", card("Largest backlogs", busiest, h("a", { href: route("entities") }, "All entities")), events)];
}

/** @type {import("./app.js").Page} */
export function overviewPage(_query, open) {
  const summary = span("muted");
  const trouble = div("slot");
  const upgrade = div("slot");
  const unsafe = div("slot");
  const nodes = div("nodes");
  const events = h("ol", { class: "events" });
  function draw() {
    const { status, failure } = cluster;
    patch(trouble, failure ? problem(`${failure} This is what it last reported.`) : status?.problem && problem(`${status.node} cannot serve clients: ${status.problem}`));
    if (!status) return;
    patch(upgrade, status.unfinalized && div("notice warn",
      "The upgrade is not finalized, so new features are off. Once every node runs the new release, run ", h("code", {}, "raftbus upgrade finalize"), "."));
    patch(unsafe, ...(status.unsafeSettings ?? []).map((setting) => div("notice warn", `Unsafe setting on ${setting.nodes.join(", ")}: ${setting.problem}`)));
    const tolerance = status.failureTolerance ? `Can lose ${plural(status.failureTolerance, "node")}` : "Cannot lose a node";
    patch(summary, `${tolerance} · Term ${status.term} · Seen from ${status.node}`);
    patch(nodes, status.nodes.map(nodeCard));
    patch(events, cluster.events.map(({ at, text, tone }) => h("li", {}, span(`swatch ${tone}`), span("", text), h("time", {}, time(at)))));
  }
  cluster.addEventListener("change", draw, { signal: open });
  draw();
  const log = card("Cluster events", events, span("muted", "Since this page was opened"));
  return [heading("Overview", summary), trouble, unsafe, upgrade, nodes, maySomewhere("Monitor") ? namespace(open, log) : log];
}
