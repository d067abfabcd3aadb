import { get, managesNamespace } from "./api.js";
import { div, h, patch, route, span } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { badge, card, figure, pager, poll, problem, table } from "./widgets.js";

const pageSize = 50;

/** The address of the client that holds each session. @param {string} path */
async function holders(path) {
  const { connections } = await get("connections");
  return new Map(connections.flatMap(({ address, links }) =>
    links.filter((link) => link.receiving && link.path.toLowerCase() === path.toLowerCase()).map((link) => [link.sessionId ?? "", address])));
}

/** @param {string} path @param {AbortSignal} open */
export function sessionsTab(path, open) {
  const list = div("");
  let skip = 0;

  async function refresh() {
    const first = skip;
    const { sessions } = await get("sessions", { path, skip, top: pageSize + 1 });
    const addresses = managesNamespace() && sessions.some((session) => session.holderNode) ? await holders(path) : undefined;
    if (first !== skip) return;
    const more = sessions.length > pageSize;
    patch(list, table([
      ["Session", "wide", ({ id }) => h("a", { class: "name", title: id, href: route("entity", { path, tab: "messages", session: id }) }, id || span("muted", "Empty id"))],
      ["Messages", "number", (session) => figure(session.messages)],
      ["Holder", "", ({ id, holderNode }) => (holderNode ? [badge(`On ${holderNode}`, "accent"), addresses?.get(id)] : span("faint", "Free"))],
      ["Locked until", "muted", (session) => time(session.lockedUntil)],
      ["State", "number muted", (session) => (session.stateBytes ? bytes(session.stateBytes) : "")],
    ], sessions.slice(0, pageSize), (session) => session.id, "No session has messages, a state or a holder."),
    (more || skip > 0) && pager(`From ${count(skip + 1)}`, skip > 0 && (() => turn(-pageSize)), more && (() => turn(pageSize))));
  }

  /** @param {number} distance */
  function turn(distance) {
    skip = Math.max(0, skip + distance);
    refresh().catch((error) => patch(list, problem(error)));
  }

  return [poll(open, refresh, 2000), card("Sessions", list)];
}
