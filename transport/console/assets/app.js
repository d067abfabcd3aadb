// The frame around the pages: navigation, theme and keys.
import { accessPage } from "./access.js";
import { address, followAddress } from "./address.js";
import { isSignedIn, managesNamespace, refreshRights, seesCluster, signOut, user } from "./api.js";
import { watchCluster } from "./cluster.js";
import { connectionsPage } from "./connections.js";
import { div, fill, h, route, span } from "./dom.js";
import { entitiesPage } from "./entities.js";
import { entityPage } from "./entity.js";
import { findPage } from "./find.js";
import { namespacesPage } from "./namespaces.js";
import { overviewPage } from "./overview.js";
import { poll } from "./poll.js";
import { signInPage } from "./signin.js";
import { filterPage } from "./trial.js";
import { button, toast } from "./widgets.js";

/** @typedef {(query: URLSearchParams, open: AbortSignal) => import("./dom.js").Child} Page */

/** @type {{name: string, title: string, draw: Page, offered: () => boolean}[]} */
const pages = [
  { name: "", title: "Overview", draw: overviewPage, offered: seesCluster },
  { name: "entities", title: "Entities", draw: entitiesPage, offered: () => true },
  { name: "find", title: "Find", draw: findPage, offered: () => user().scopes.Listen.length > 0 },
  { name: "connections", title: "Connections", draw: connectionsPage, offered: managesNamespace },
  { name: "access", title: "Access", draw: accessPage, offered: managesNamespace },
  { name: "namespaces", title: "Namespaces", draw: namespacesPage, offered: () => managesNamespace() && user().namespace === "default" },
  { name: "filter", title: "Try a filter", draw: filterPage, offered: () => true },
];

const main = h("main", { tabindex: -1 });
const links = h("nav", { "aria-label": "Pages" });
let visit = new AbortController();
let session = new AbortController();

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function leave() {
  visit.abort();
  visit = new AbortController();
  closeDialogs();
}

function onAddress() {
  closeDialogs();
  if (followAddress()) return;
  show();
  scrollTo(0, 0);
}

function show() {
  if (!isSignedIn()) return;
  leave();
  const { page: name, query } = address();
  const offered = pages.filter((page) => page.offered());
  const path = name === "entity" && query.get("path");
  const current = offered.find((page) => page.name === (name === "entity" ? "entities" : name)) ?? offered[0];
  document.title = `${path || current.title} · ${user().namespace} · raftbus`;
  fill(links, offered.map((page) => h("a", { href: route(page.name), "aria-current": page === current && "page" }, page.title)));
  fill(main, (path ? entityPage : current.draw)(query, visit.signal));
  main.focus({ preventScroll: true });
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

function start(notice = "") {
  leave();
  session.abort();
  session = new AbortController();
  if (!isSignedIn()) {
    document.title = "Sign in · raftbus";
    fill(document.body, signInPage(notice, () => start()));
    document.querySelector(/** @type {"input"} */ ("input[type=password]"))?.focus();
    return;
  }
  const { name, namespace, scopes } = user();
  const rights = Object.entries(scopes).flatMap(([right, where]) => (where.length > 0 ? right : []));
  fill(document.body,
    h("header", { class: "top" },
      div("place", h("a", { class: "brand", href: route("") }, h("img", { src: "logo.svg", alt: "" }), "raftbus"),
        h("span", { class: "namespace", title: "The namespace that this page is in" }, namespace)),
      links,
      div("account", seesCluster() && watchCluster(session.signal),
        h("span", { class: "muted who", title: `Rights: ${rights.join(", ")}` }, name, !rights.includes("Manage") && span("", ` (${rights.join(", ")})`)),
        button("Theme", switchTheme, "quiet"), button("Sign out", () => signOut(), "quiet"))),
    main,
    h("div", { class: "toasts", role: "status" }));
  show();
  poll(session.signal, refreshRights, 3000);
}

/** Offers what the new rights allow. That draws the page afresh, so it waits for a dialog that the user is in. */
function onRights() {
  const dialog = document.querySelector("dialog[open]");
  if (dialog) return dialog.addEventListener("close", onRights);
  if (!isSignedIn()) return;
  start();
  toast("Your rights were changed.");
}

/** "/" leads to the search, and j and k walk the rows of tables, as the arrows do from a row. @param {KeyboardEvent} event */
function onKey(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !isSignedIn()) return;
  const inRow = document.activeElement?.closest("tbody tr");
  const step = { j: 1, k: -1, ArrowDown: inRow && 1, ArrowUp: inRow && -1 }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    if (!main.querySelector("input[type=search]")) {
      history.pushState(null, "", route("entities"));
      onAddress();
    }
    main.querySelector("input")?.focus();
  } else if (step) {
    event.preventDefault();
    const rows = [...main.querySelectorAll("tbody tr")].flatMap((row) => row.querySelector(/** @type {"a"} */ ("a, button")) ?? []);
    const at = rows.findIndex((row) => inRow?.contains(row));
    rows[Math.max(0, at + step)]?.focus();
  }
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", onAddress);
addEventListener("redraw", show);
addEventListener("keydown", onKey);
addEventListener("rights", onRights);
addEventListener("signout", (event) => start(/** @type {CustomEvent<string>} */ (event).detail));
start();
