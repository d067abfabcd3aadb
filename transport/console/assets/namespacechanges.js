// The dialogs that create, change and delete a namespace. Each calls done once the change is stored.
import { call, get, Refusal } from "./api.js";
import { conflictGuard, consentGuard } from "./consent.js";
import { askToDelete } from "./deletion.js";
import { ask, modal } from "./dialog.js";
import { div, h } from "./dom.js";
import { bytes, explain, plural } from "./format.js";
import { connectionStringOf, originOf } from "./namespaceaddress.js";
import { button, field, input, select, toast } from "./widgets.js";

/**
 * @import { Namespace } from "./types.js"
 * @typedef {Partial<Pick<Namespace, "replicas" | "hosts" | "maxSizeInMegabytes">>} Limits
 */

/** Archives give way once a namespace has filled this much of its size limit. */
const archiveShare = 3 / 4;

const labels = { replicas: "Replicas", hosts: "Hosts", maxSizeInMegabytes: "Size limit in megabytes" };

/** @param {HTMLInputElement} control */
const listIn = (control) => control.value.split(/[\s,]+/).filter(Boolean);

/** @param {Namespace} [namespace] */
function namespaceForm(namespace) {
  const replicas = input({ type: "number", min: 1, value: namespace?.replicas, placeholder: "3", required: Boolean(namespace) });
  const size = input({ type: "number", min: 1, value: namespace?.maxSizeInMegabytes || undefined, placeholder: "No limit" });
  const hosts = input({ value: namespace?.hosts.join(", "), placeholder: "billing.example.com" });
  // default is on every node, and has every host that leads to no other namespace.
  const isPlaced = namespace?.name !== "default";
  return {
    fields: [
      div("grid", isPlaced && field(labels.replicas, replicas, "Copies in each region."), field(labels.maxSizeInMegabytes, size, "Near it archives give way, and beyond it sends are refused.")),
      isPlaced && field(labels.hosts, hosts, "Optional, with commas between. Any host that starts with its name reaches it too."),
    ],
    /** @returns {Limits} */
    read: () => ({ replicas: Number(replicas.value) || undefined, hosts: listIn(hosts), maxSizeInMegabytes: Number(size.value) }),
  };
}

/** @param {string} label @param {string} secret */
function copyable(label, secret) {
  const text = h("pre", { "aria-label": label }, secret);
  const copy = button("Copy", () => navigator.clipboard.writeText(secret).then(() => (copy.textContent = "Copied"), () => getSelection()?.selectAllChildren(text)));
  return div("secret small", h("h3", {}, label), copy, text);
}

/** @param {Namespace & {primaryKey: string}} created */
function showKey(created) {
  const dialog = modal(`The namespace ${created.name} ${created.state === "ready" ? "is ready" : "is being created"}`, div("stack",
    h("p", {}, "Keep this key of RootManageSharedAccessKey now. The console does not show it again."),
    copyable("Key", created.primaryKey), copyable("Connection string", connectionStringOf(created, created.primaryKey)),
    !originOf(created) && div("notice warn", `An IP address leads to default, so clients need a name such as ${created.name} that resolves to ${location.hostname}.`),
    div("buttons", button("Done", () => dialog.close(), "primary"))), "Press Done once you have kept the key.");
}

/** @param {() => unknown} done */
export function createNamespace(done) {
  const name = input({ required: true });
  const tier = select([["", "That of default"], ["Premium", "Premium"], ["Standard", "Standard"]], "");
  const nodes = input({ placeholder: "The least loaded" });
  const editor = namespaceForm();
  ask("New namespace", [
    field("Name", name, "It becomes the first part of its host names."), editor.fields,
    div("grid", field("Tier", tier, "Fixed at creation."), field("Nodes", nodes, "Optional, with commas between.")),
  ], "Create", async () => {
    const created = await call("POST", "namespace", { name: name.value.trim() }, { ...editor.read(), tier: tier.value, nodes: nodes.value.trim() ? listIn(nodes) : undefined });
    showKey(/** @type {Namespace & {primaryKey: string}} */ (created));
    done();
  });
}

/** @param {Limits} one @param {Limits} other */
const differing = (one, other) =>
  /** @type {(keyof Limits)[]} */ (Object.keys(labels)).filter((name) => String(one[name]) !== String(other[name]));

/** What a change can lose. The words leave out the present size, which would keep changing under a consent. @param {Limits} change @param {Namespace} current */
function risksOf({ replicas, maxSizeInMegabytes: megabytes }, current) {
  const limit = (megabytes ?? 0) * 2 ** 20;
  const isLower = limit > 0 && limit < (current.maxSizeInMegabytes * 2 ** 20 || Infinity);
  return [
    replicas === 1 && current.replicas > 1 && "Only one copy will be kept, so the namespace is lost with that node's disk.",
    isLower && current.bytes > limit * archiveShare && `The namespace is already near or over ${bytes(limit)}. Archived messages will be deleted to make room, and sends may be refused.`,
  ].flatMap((risk) => risk || []);
}

/** Sends only what the user changed. @param {Namespace} seen @param {() => unknown} done */
export function changeNamespace(seen, done) {
  const { name, id } = seen;
  const editor = namespaceForm(seen);
  const initial = editor.read();
  const conflict = conflictGuard();
  const loss = consentGuard("Save it anyway", "Nothing was saved, since this change can lose messages.");
  ask(`Change ${name}`, [editor.fields, conflict.element, loss.element], "Save", async () => {
    const mine = editor.read();
    const edited = differing(initial, mine);
    if (edited.length === 0) return;
    const current = await get("namespace", { name });
    const theirs = differing(seen, current).filter((each) => edited.includes(each)).map((each) => `${labels[each]}: now ${String(current[each] || "") || "none"}.`);
    if (theirs.length > 0) conflict.requireConsent(theirs.join(), theirs.map((line) => h("p", {}, line)));
    /** @param {Limits} values */
    const editedOf = (values) => Object.fromEntries(edited.map((each) => [each, values[each]]));
    const risks = risksOf(editedOf(mine), current);
    if (risks.length > 0) loss.requireConsent(risks.join(), risks.map((risk) => h("p", {}, risk)));
    // The size limit is kept in the namespace itself, apart from what the node can compare in the same step.
    const expected = { id, ...editedOf({ ...current, maxSizeInMegabytes: undefined }) };
    await call("PATCH", "namespace", { name }, { ...editedOf(mine), expected });
    toast(`Changed ${name}.`);
    done();
  });
}

/** @param {Namespace} namespace @param {() => unknown} done */
export const deleteNamespace = ({ name, id }, done) => askToDelete({
  name, kind: "namespace",
  async count() {
    const rest = "Its archives, keys and roles go too, on every node, and its clients are cut off. It cannot be undone.";
    try {
      const { id: counted, entities, messages } = await get("namespace-contents", { name });
      const loss = h("p", {}, `This deletes the namespace with its ${plural(entities, "entity", "entities")} and ${plural(messages, "message")}. ${rest}`);
      return { limits: { id: counted, entities, messages }, loss };
    } catch (error) {
      // A namespace that is down for good must still be possible to remove.
      if (!(error instanceof Refusal && error.status === 503)) throw error;
      return { limits: { id }, loss: [div("notice warn", `What it holds cannot be counted. ${explain(error)}`), h("p", {}, `This deletes all of it, however much that is. ${rest}`)] };
    }
  },
  async remove(limits) {
    await call("DELETE", "namespace", { name, ...limits });
    toast(`Deleted ${name}.`);
    done();
  },
});
