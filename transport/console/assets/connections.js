import { get } from "./api.js";
import { div, h, patch, span } from "./dom.js";
import { age, count, plural } from "./format.js";
import { figure, heading, input, poll, table } from "./widgets.js";

/** @import { Connection } from "./types.js" */

const mostShown = 200;
const mostLinks = 5;

/** @param {Connection} connection */
const describeLinks = ({ links }) => [
  ...links.slice(0, mostLinks).map((link) => div("clip", span("muted", link.receiving ? "receives from " : "sends to "), link.path,
    link.sessionId && [span("muted", " session "), link.sessionId])),
  links.length > mostLinks && div("muted", `and ${count(links.length - mostLinks)} more`),
];

/** @type {import("./app.js").Page} */
export function connectionsPage(_query, open) {
  const search = input({ type: "search", placeholder: "Search by address, key, principal or entity  ( / )", "aria-label": "Search", oninput: draw });
  const list = div("");
  /** @type {import("./types.js").Answers["connections"]} */
  let known = { connections: [], omitted: 0, silent: [] };

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = known.connections.filter(({ address, keys, principals, node, links }) =>
      [address, keys, principals, node, ...links.map((link) => link.path)].some((text) => text.toLowerCase().includes(wanted)));
    const notes = [
      plural(found.length, "connection"), found.length > mostShown && `the first ${mostShown} are shown`,
      known.omitted > 0 && `${count(known.omitted)} more connections and links were left out`, known.silent.length > 0 && `no answer from ${known.silent.join(", ")}`,
    ];
    patch(list, table([
      ["Client", "", (connection) => connection.address],
      ["Node", "", (connection) => connection.node],
      ["Signed in as", "muted", ({ keys, principals }) => [keys, principals].filter(Boolean).join(", ")],
      ["Links", "wide", describeLinks],
      ["Locks", "number", (connection) => figure(connection.links.reduce((sum, link) => sum + link.locks, 0))],
      ["Open for", "number muted", (connection) => age(connection.since)],
    ], found.slice(0, mostShown), (connection) => connection.node + connection.address, wanted ? "Nothing matches." : "No AMQP client is connected."),
    h("footer", { class: "muted" }, notes.filter(Boolean).join(" · ")));
  }

  const failure = poll(open, async () => {
    known = await get("connections");
    draw();
  }, 2000);
  return [heading("Connections"), failure, div("card", h("header", { class: "tools" }, search), list)];
}
