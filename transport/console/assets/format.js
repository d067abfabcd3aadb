// Numbers, times and typed values, written for people.

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number} number */
export const compact = (number) => number.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} number @param {string} one @param {string} [many] */
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** How long ago a moment was. @param {string} moment */
export function age(moment) {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(moment)) / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** The browser's time zone at a moment, as UTC or UTC+5:30. @param {Date} moment */
export function zone(moment) {
  const east = -Math.round(moment.getTimezoneOffset());
  const [hours, minutes] = [Math.floor(Math.abs(east) / 60), Math.abs(east) % 60];
  return east === 0 ? "UTC" : `UTC${east > 0 ? "+" : "-"}${hours}${minutes ? `:${String(minutes).padStart(2, "0")}` : ""}`;
}

/** Local time as 2030-01-31 13:05:09 UTC+1. Swedish writes dates that way. @param {string | undefined} moment */
export const time = (moment) => (moment ? `${new Date(moment).toLocaleString("sv-SE")} ${zone(new Date(moment))}` : "");

/** Turns PT1M30S into 1m30s, which the API reads as well. @param {string} iso */
export const duration = (iso) => (iso.startsWith("P10675199D") ? "forever" : iso.replace(/[PT]/g, "").toLowerCase());

/** @param {import("./types.js").Value | undefined} value */
export function text(value) {
  if (value === undefined) return "";
  return typeof value === "object" && value !== null ? (value.value ?? value.base64 ?? "") : String(value);
}

/** @param {string} word */
export const capital = (word) => word.charAt(0).toUpperCase() + word.slice(1);

/** Turns LockDuration or lockDuration into "Lock duration". @param {string} name */
export const words = (name) => capital(name.replace(/(?<=.)[A-Z]/g, " $&").toLowerCase());

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
