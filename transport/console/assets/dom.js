// Builds the page from nodes. A string always becomes a text node, never markup.

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/** @param {Child[]} children */
function nodes(children) {
  return children.flat(2).flatMap((child) => {
    if (child === false || child === null || child === undefined || child === "") return [];
    return child instanceof Node ? child : new Text(String(child));
  });
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} names @param {Child[]} children */
export const div = (names, ...children) => h("div", { class: names }, ...children);

/** @param {string} names @param {Child[]} children */
export const span = (names, ...children) => h("span", { class: names }, ...children);

/** @param {Element} parent @param {Child[]} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Like fill, but leaves alone what has not changed, so that focus and selection survive a refresh.
 * A node that stays keeps its listeners: give it a data-key that names whatever they act on.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  merge(parent, nodes(children));
  if (focused && !parent.contains(document.activeElement)) {
    [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}

/** @param {Node} parent @param {Node[]} wanted */
function merge(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.appendChild(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) merge(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  for (const surplus of present.slice(wanted.length)) surplus.remove();
}

/** @typedef {Record<string, string | number | undefined>} Query */

/** @param {Query} query */
export const encode = (query) =>
  String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]))));

/** The address of a page. @param {string} page @param {Query} [query] */
export const route = (page, query = {}) => `#/${page}?${encode(query)}`.replace(/\?$/, "");

/** Draws the current page afresh, as its address describes it. */
export const reload = () => dispatchEvent(new Event("redraw"));
