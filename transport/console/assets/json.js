// Lays JSON out for reading.
import { h, span } from "./dom.js";

const deepestIndent = 24;

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Moves only white space. Parsing and writing again would round long numbers and drop repeated keys. @param {string} json */
export function layOut(json) {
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
