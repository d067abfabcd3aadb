// An entity's sessions: their messages, holders and states.
import { pageState } from "./address.js";
import { download, get, managesNamespace } from "./api.js";
import { bodyViewer } from "./body.js";
import { modal } from "./dialog.js";
import { div, fill, h, patch, route, span } from "./dom.js";
import { bytes, count, time } from "./format.js";
import { poll } from "./poll.js";
import { badge, button, card, figure, pageTurner, problem, table } from "./widgets.js";

const pageSize = 50;

/** The address of the client that holds each session. @param {string} path @param {AbortSignal} wanted */
async function holders(path, wanted) {
  const { connections } = await get("connections", {}, wanted);
  return new Map(connections.flatMap(({ address, links }) =>
    links.filter((link) => link.receiving && link.path.toLowerCase() === path.toLowerCase()).map((link) => [link.sessionId ?? "", address])));
}

/** @param {string} path @param {string} session */
async function showState(path, session) {
  const content = div("stack", span("muted", "Reading…"));
  const dialog = modal(`Session ${session}`, div("stack", content, div("buttons", button("Close", () => dialog.close()))));
  try {
    const state = await download("session-state", { path, session });
    fill(content, bodyViewer("State", { size: state.length, start: state, whole: async () => state, fileName: `${path}-${session}-state`, note: `at ${time(new Date().toISOString())}` }));
  } catch (error) {
    fill(content, problem(error));
  }
}

/** @param {string} path @param {AbortSignal} open */
export function sessionsTab(path, open) {
  const state = pageState(open, ["skip"], () => notice.now());
  const [list, turner] = [div("sessions listing"), pageTurner()];

  /** @type {ReturnType<typeof poll>} */
  const notice = poll(open, async (wanted) => {
    const skip = state.number("skip");
    const { sessions } = await get("sessions", { path, skip, top: pageSize + 1 }, wanted);
    const addresses = managesNamespace() && sessions.some((session) => session.holderNode) ? await holders(path, wanted) : undefined;
    const rows = sessions.slice(0, pageSize);
    patch(list, table([
      ["Session", "long title", ({ id }) => h("a", { class: "name", href: route("entity", { path, tab: "messages", session: id }) }, id || span("muted", "Empty id"))],
      ["Messages", "number", (session) => figure(session.messages)],
      ["Holder", "", ({ id, holderNode }) => (holderNode ? [badge(`On ${holderNode}`, "accent"), span("optional", addresses?.get(id))] : span("faint", "Free"))],
      ["Locked until", "muted optional", (session) => time(session.lockedUntil)],
      ["State", "number small", ({ id, stateBytes }) => stateBytes > 0 && button(`Show ${bytes(stateBytes)}`, () => showState(path, id))],
    ], rows, (session) => session.id, skip ? "There are no more sessions." : "No session has messages, a state or a holder."));
    const more = sessions.length > pageSize;
    turner.showSkipping((skip > 0 || more) && rows.length > 0 ? `${count(skip + 1)}–${count(skip + rows.length)}` : "", state, skip, pageSize, more);
  }, 2000);

  return [notice, card("Sessions", [list, turner.element])];
}
