// The paths of sub-queues, and the tabs that show them.

/** @typedef {"messages" | "dead-letters" | "transfer" | "archive"} Tab */

/** @type {Record<Tab, string>} A suffix comes before any that it ends with. */
const suffixes = { transfer: "/$Transfer/$DeadLetterQueue", "dead-letters": "/$DeadLetterQueue", archive: "/$Archive", messages: "" };

/** @param {string} entity @param {Tab} tab */
export const pathIn = (entity, tab) => entity + suffixes[tab];

/** @param {string} path */
export function placeOf(path) {
  const tab = /** @type {Tab} */ (Object.entries(suffixes).find(([, suffix]) => path.toLowerCase().endsWith(suffix.toLowerCase()))?.[0]);
  return { tab, entity: path.slice(0, path.length - suffixes[tab].length) };
}
