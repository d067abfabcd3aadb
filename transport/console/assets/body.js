// Shows a message's body: JSON laid out, other text as it is, and bytes in hexadecimal.
import { h, span } from "./dom.js";

const deepestIndent = 24;
const dumpedBytes = 4096;

/** Moves only white space. Parsing and writing again would round long numbers and drop repeated keys. @param {string} json */
function layOut(json) {
  const tokens = json.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  const pre = h("pre");
  tokens.forEach((token, i) => {
    if (token === "{" || token === "[") {
      depth++;
      pre.append(token + newLine());
    } else if (token === "}" || token === "]") {
      depth--;
      pre.append(newLine() + token);
    } else if (token === "," || token === ":") {
      pre.append(token + (token === "," ? newLine() : " "));
    } else {
      pre.append(span(tokens[i + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal", token));
    }
  });
  return pre;
}

/** @param {string} base64 */
function dump(base64) {
  const content = atob(base64);
  const lines = (content.slice(0, dumpedBytes).match(/.{1,16}/gs) ?? []).map((line) => {
    const codes = [...line].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"));
    return `${codes.join(" ").padEnd(47)}  ${line.replace(/[^ -~]/g, ".")}`;
  });
  return lines.join("\n") + (content.length > dumpedBytes ? "\n…" : "");
}

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {import("./types.js").Message} message */
export function showBody({ body = "", bodyBase64, bodyAmqp }) {
  const binary = bodyBase64 ?? bodyAmqp;
  const pre = binary ? h("pre", { class: "dump" }, dump(binary)) : isJSON(body) ? layOut(body) : h("pre", {}, body || span("muted", "Empty"));
  pre.tabIndex = 0;
  return pre;
}
