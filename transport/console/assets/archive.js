// What has left an entity, how it left, and replaying it.
import { div } from "./dom.js";
import { count, time } from "./format.js";
import { messageBrowser } from "./messages.js";
import { pathIn } from "./paths.js";
import { sweep } from "./sweep.js";
import { button } from "./widgets.js";

/** @import { Entity } from "./types.js" */

/** @param {Entity["settings"]} settings */
export const keepsArchive = (settings) => (settings.Archive ?? "PT0S") !== "PT0S";

/** @param {Pick<Entity, "settings" | "counts">} entity */
export const hasArchive = ({ settings, counts }) => keepsArchive(settings) || counts.archived > 0;

/** @param {string} entity @param {AbortSignal} open */
export function archiveTab(entity, open) {
  const path = pathIn(entity, "archive");
  return messageBrowser(path, open, {
    title: "Archive", none: "The archive is empty", without: ["state"],
    columns: [
      ["Archived", "muted optional settled", ({ archivedTime, settledBy }) => [div("line", time(archivedTime)), div("line", settledBy && `by ${settledBy}`)]],
      ["Deliveries", "number muted optional", ({ deliveryCount = 0 }) => count(deliveryCount)],
    ],
    actions: (criteria) => [
      button("Replay…", () => sweep({ action: "redrive", path, criteria: criteria() })),
      button("Purge…", () => sweep({ action: "purge", path, criteria: criteria() }), "danger"),
    ],
  });
}
