// Issuers, and who has which role.
import { call, get } from "./api.js";
import { div, fill, h, reload, span } from "./dom.js";
import { plural } from "./format.js";
import { ask, badge, button, card, confirmButton, field, heading, input, problem, select, table, textarea } from "./widgets.js";

/** @import { Assignment, Issuer } from "./types.js" */

const mostShown = 200;

/** @param {HTMLInputElement | HTMLTextAreaElement} control */
const typed = (control) => control.value.trim() || undefined;

function createIssuer() {
  const [name, url, tenant, audience, claim] = [input({ required: true }), input(), input(), input(), input()];
  const [keys, ca, clientCa] = [textarea(2), textarea(2), textarea(2)];
  ask("New issuer", [
    field("Name", name),
    field("URL", url, "Of an OpenID Connect issuer, exactly as its tokens have it."),
    field("Entra tenant", tenant, "Its id, instead of a URL."),
    h("details", {}, h("summary", {}, "More"),
      field("Audience", audience, "https://servicebus.azure.net unless given."),
      field("Principal claim", claim, "sub, or oid for Entra ID, unless given."),
      field("Public keys", keys, "A JSON Web Key Set, where the nodes cannot reach the issuer."),
      field("Issuer's CA", ca, "PEM certificates to trust when fetching the keys."),
      field("Clients' CA", clientCa, "PEM certificates, to take client certificates instead of tokens.")),
  ], "Create", () => call("POST", "issuer", { name: typed(name) }, {
    url: typed(url), entraTenant: typed(tenant), audiences: typed(audience) && [typed(audience)], principalClaim: typed(claim),
    jwks: typed(keys), ca: typed(ca), clientCa: typed(clientCa),
  }).then(reload));
}

/** @param {Issuer[]} issuers */
function grantRole(issuers) {
  const role = select([["sender", "Sender"], ["receiver", "Receiver"], ["monitor", "Monitor"], ["owner", "Owner"]], "sender");
  const issuer = select(issuers.map(({ name }) => [name, name]), "");
  const kind = select([["principal", "A principal"], ["group", "A group"]], "principal");
  const [id, scope] = [input({ required: true }), input({ placeholder: "team-a/*" })];
  ask("Grant a role", [
    field("Role", role), field("Issuer", issuer), field("For", kind), field("Id", id),
    field("Scope", scope, "An entity, a subscription or a prefix. Empty means the whole namespace."),
  ], "Grant", () => call("POST", "grant-role", {}, { role: role.value, issuer: issuer.value, [kind.value]: typed(id), scope: typed(scope) }).then(reload));
}

/** @param {string} verb @param {string} question @param {string} effect @param {() => Promise<unknown>} action */
const takeAway = (verb, question, effect, action) => button(`${verb}…`, () => {
  const confirm = confirmButton(verb, "destroy");
  ask(question, [h("p", {}, effect)], confirm.element, () => action().then(reload));
  confirm.offer();
}, "danger");

/** @param {Issuer[]} issuers */
const issuerTable = (issuers) => table([
  ["Name", "", (issuer) => issuer.name],
  ["URL", "wide", (issuer) => [div("clip", issuer.url ?? span("muted", "Client certificates")), issuer.problem && div("muted", issuer.problem)]],
  ["Keys", "number", (issuer) => issuer.url && (issuer.problem ? badge(`${issuer.keys}, not fetched`, "warn") : issuer.keys)],
  ["Roles", "number", (issuer) => issuer.roles],
  ["", "number", ({ name, roles }) => takeAway("Delete", `Delete the issuer ${name}?`,
    `Its ${plural(roles, "role")} will go with it, and its clients are cut off.`, () => call("DELETE", "issuer", { name }))],
], issuers, (issuer) => issuer.name, "No issuer is trusted, so clients sign in with keys.");

/** @param {Assignment} assignment */
const holder = ({ principal, group }) => principal ?? `group ${group}`;

/** @param {Assignment[]} roles @param {string} whenEmpty */
const roleTable = (roles, whenEmpty) => table([
  ["For", "wide", (assignment) => div("clip", holder(assignment))],
  ["Issuer", "muted", (assignment) => assignment.issuer],
  ["Role", "", (assignment) => assignment.role],
  ["Scope", "", (assignment) => assignment.scope ?? span("muted", "the namespace")],
  ["", "number", (assignment) => takeAway("Revoke", `Revoke the role ${assignment.role} of ${holder(assignment)}?`,
    `Links that depend on it in ${assignment.scope ?? "the namespace"} are ended.`, () => call("POST", "revoke-role", {}, assignment))],
], roles, (assignment) => JSON.stringify(assignment), whenEmpty);

/** @param {Issuer[]} issuers @param {Assignment[]} roles */
function roleCard(issuers, roles) {
  const search = input({ type: "search", placeholder: "Search by id, role or scope  ( / )", "aria-label": "Search", oninput: draw });
  const list = div("");
  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = roles.filter((assignment) => Object.values(assignment).some((text) => text.toLowerCase().includes(wanted)));
    fill(list, roleTable(found.slice(0, mostShown), wanted ? "Nothing matches." : "Nobody has a role."),
      found.length > mostShown && h("footer", { class: "muted" }, `The first ${mostShown} of ${plural(found.length, "role")} are shown.`));
  }
  draw();
  return card("Roles", list, search, issuers.length > 0 && button("Grant a role", () => grantRole(issuers), "primary"));
}

/** @type {import("./app.js").Page} */
export function accessPage() {
  const page = div("stack");
  Promise.all([get("issuers"), get("roles")]).then(
    ([{ issuers }, { roles }]) => fill(page, card("Issuers", issuerTable(issuers), button("New issuer", createIssuer)), roleCard(issuers, roles)),
    (error) => fill(page, problem(error)));
  return [heading("Access"), page];
}
