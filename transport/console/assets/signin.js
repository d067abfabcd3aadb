import { Refusal, signIn, signInWithToken } from "./api.js";
import { div, h } from "./dom.js";
import { field, form, input } from "./widgets.js";

/** @param {string} connectionString @param {string} name */
const part = (connectionString, name) => new RegExp(`(?:^|;)\\s*${name}=([^;]*)`, "i").exec(connectionString.trim().replace(/^(["'])(.*)\1$/, "$2"))?.[1].trim();

/** @param {string} notice @param {() => void} done */
export function signInPage(notice, done) {
  // The inputs have no names, so no form submission could put the key into an address.
  const name = input({ value: "RootManageSharedAccessKey", required: true, autocomplete: "username" });
  const key = input({ type: "password", required: true, autocomplete: "current-password" });

  async function submit() {
    const [, token] = /^(?:Bearer\s+)?(eyJ[\w-]+\.[\w-]+\.[\w-]*)$/i.exec(key.value.trim()) ?? [];
    if (token) return signInWithToken(token).then(done);
    // A name is sent to the node, so a connection string or token that was pasted there must not pass for one.
    const typed = (part(name.value, "SharedAccessKey") ? name : key).value.trim();
    const [, entity = "", named] = /^(?:([^=;]*)\/)?([^=;/]*)$/.exec(name.value.trim()) ?? [];
    const rule = part(typed, "SharedAccessKeyName") ?? named;
    if (!rule || rule.startsWith("eyJ")) throw new Error("That is not the name of a key.");
    try {
      await signIn(rule, part(typed, "SharedAccessKey") || typed, part(typed, "EntityPath") ?? entity);
    } catch (error) {
      throw error instanceof Refusal && error.message.startsWith("InvalidSignature") ? new Error("The key or its name is wrong. A key of one queue or topic is named as orders/name.") : error;
    }
    done();
  }

  return h("main", { class: "signin" }, div("card",
    h("h1", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "raftbus"),
    h("p", { class: "muted" }, "Sign in to the namespace at ", h("strong", {}, location.hostname), " with a shared access key, which never leaves this browser, or with a token."),
    form(submit,
      notice && div("notice", notice),
      field("Key name", name, "For a key of one queue or topic, write orders/name."),
      field("Key or connection string", key, "raftbus dev prints its connection string when it starts. A token of an issuer goes here too, and needs no name."),
      h("button", { class: "primary" }, "Sign in"))));
}
