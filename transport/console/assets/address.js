// The address holds everything that says what a page shows, so that Back, reload and a shared link lead to the same view.
import { route } from "./dom.js";

/** The page that the address names, and its parameters. */
export function address() {
  const [page, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, query: new URLSearchParams(rest.join("?")) };
}

/** The parts of the open page that draw themselves when their parameters change. @type {Set<{names: string[], onchange: () => unknown}>} */
const followers = new Set();
let shown = address();

/** Tells the followers of a new address. Returns false if it is a change that only drawing the page afresh can show. */
export function followAddress() {
  const [before, now] = [shown, address()];
  shown = now;
  const changed = [...before.query.keys(), ...now.query.keys()].filter((name) => before.query.get(name) !== now.query.get(name));
  const concerned = [...followers].filter(({ names }) => names.some((name) => changed.includes(name)));
  const followed = changed.every((name) => concerned.some(({ names }) => names.includes(name)));
  if (before.page !== now.page || changed.length === 0 || !followed) return false;
  for (const { onchange } of concerned) onchange();
  return true;
}

/**
 * Keeps part of a page's state in the address. onchange runs whenever one of the named parameters changes, whether
 * by set, by a link or by Back. The rest of the page then stays as it is, and so does the keyboard's focus.
 * @template {string} Name
 * @param {AbortSignal} open @param {Name[]} names @param {() => unknown} onchange
 */
export function pageState(open, names, onchange) {
  const follower = { names, onchange };
  if (!open.aborted) followers.add(follower);
  open.addEventListener("abort", () => followers.delete(follower));

  /** @typedef {Partial<Record<Name, string | number | undefined>>} Changes A parameter that is undefined is removed. */
  /** The present address with some changes. @param {Changes} changes */
  function link(changes) {
    const { page, query } = address();
    return route(page, { ...Object.fromEntries(query), ...changes });
  }
  /** @param {"pushState" | "replaceState"} how @param {Changes} changes */
  function change(how, changes) {
    const next = link(changes);
    if (open.aborted || next === link({})) return;
    history[how](null, "", next);
    followAddress();
  }
  return {
    link,
    /** @param {Name} name */
    get: (name) => address().query.get(name) ?? undefined,
    /** A whole number, which is 0 if it is absent or mistyped. @param {Name} name */
    number: (name) => Math.max(0, Math.trunc(Number(address().query.get(name))) || 0),
    /** Takes a step that Back undoes, such as turning a page. @param {Changes} changes */
    set: (changes) => change("pushState", changes),
    /** Makes a change too small to be a step, such as a letter typed. @param {Changes} changes */
    replace: (changes) => change("replaceState", changes),
  };
}
