// Shows a message's body or a session's state, a part at a time, as JSON, text or hex, and saves it to a file.
import { characterStart, decode, isText } from "./bytes.js";
import { div, fill, h, span } from "./dom.js";
import { bytes, count } from "./format.js";
import { isJSON, layOut } from "./json.js";
import { button, pageTurner, problem } from "./widgets.js";

/**
 * @import { Bytes } from "./bytes.js"
 * @typedef {"JSON" | "Text" | "Hex"} View
 * @typedef {object} Content
 * @property {number} size
 * @property {Bytes} start As many of its first bytes as are at hand.
 * @property {() => Promise<Bytes>} whole Is called once at most, when more than the start is needed.
 * @property {string} fileName Without an extension.
 * @property {string} [note] Says what kind of body it is.
 */

export const textPartBytes = 128 << 10;
const hexPartBytes = 16 << 10;
const lineBytes = 16;

/** @param {Bytes} content @param {number} from @param {number} to */
function dump(content, from, to) {
  const lines = [];
  for (let at = from; at < to; at += lineBytes) {
    const line = [...content.subarray(at, Math.min(at + lineBytes, to))];
    const codes = line.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    lines.push(`${at.toString(16).padStart(7, "0")}  ${codes.padEnd(3 * lineBytes)} ${String.fromCharCode(...line).replace(/[^ -~]/g, ".")}`);
  }
  return h("pre", { class: "dump" }, lines.join("\n"));
}

/** @param {View} view @param {Bytes} content @param {number} from @param {number} to */
function drawPart(view, content, from, to) {
  if (content.length === 0) return h("pre", {}, span("muted", "Empty"));
  if (view === "Hex") return dump(content, from, to);
  const text = decode(content.subarray(characterStart(content, from), characterStart(content, to)));
  return view === "JSON" ? layOut(text) : h("pre", {}, text);
}

/** The type is never the message's own, so that a browser does not open it as a page. @param {Bytes} content @param {string} name */
function save(content, name) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name.replace(/[^\w.-]+/g, "-") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} title @param {Content} content */
export function bodyViewer(title, { size, start, whole, fileName, note }) {
  const readable = isText(start, start.length === size);
  const json = readable && size <= textPartBytes && isJSON(decode(start));
  /** @type {View[]} */
  const views = json ? ["JSON", "Text", "Hex"] : ["Text", "Hex"];
  const switches = views.map((view) => button(view, () => show(view, 0)));
  const [part, failure, turner] = [div(""), div("slot"), pageTurner()];
  /** @type {Promise<Bytes> | undefined} */
  let loading;
  let asked = 0;

  /** Gives bytes that reach up to end, or shows why it cannot. @param {number} end */
  async function reach(end) {
    fill(failure);
    try {
      return end <= start.length ? start : await (loading ??= whole());
    } catch (error) {
      loading = undefined;
      fill(failure, problem(error));
      return undefined;
    }
  }

  /** @param {View} view @param {number} from */
  async function show(view, from) {
    const turn = ++asked;
    const partBytes = view === "Hex" ? hexPartBytes : textPartBytes;
    const to = Math.min(from + partBytes, size);
    // The byte after a part tells whether its last character is whole.
    const content = await reach(Math.min(to + 1, size));
    if (!content || turn !== asked) return;
    switches.forEach((control, i) => (control.ariaPressed = String(views[i] === view)));
    fill(part, Object.assign(drawPart(view, content, from, to), { tabIndex: 0 }));
    turner.show(size > partBytes ? `Bytes ${count(from + 1)}–${count(to)} of ${count(size)}` : "",
      from > 0 && (() => show(view, from - partBytes)), to < size && (() => show(view, to)));
  }

  async function download() {
    const content = await reach(size);
    if (content) save(content, `${fileName}.${json ? "json" : readable ? "txt" : "bin"}`);
  }

  void show(readable ? views[0] : "Hex", 0);
  return h("section", { class: "body", "aria-label": title },
    h("header", {}, h("h3", {}, title, span("muted", ` · ${bytes(size)}`, note && ` · ${note}`)),
      div("actions small", div("switches", switches), button("Download", download))),
    failure, part, turner.element);
}
