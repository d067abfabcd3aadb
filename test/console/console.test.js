import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { test } from "node:test";
import { press, rootRule, signIn, startCluster, times, visit } from "./fixture.js";
import { addProperty, setProperty } from "./properties.js";
import { cluster, counts, create, killLeader, open, see, signedIn, together } from "./suite.js";

together("signing in, and entities", () => {
  for (const scheme of ["http", "https"]) {
    test(`signs in and out over ${scheme}, and keeps no key`, async (t) => {
      const page = await open(t, { scheme });
      await signIn(page, "not the key");
      await see(page, "The key or its name is wrong.");
      await signIn(page, "anything", `"SharedAccessKeyName=${rootRule};SharedAccessKey=${cluster.key}"`);
      await press(page, "Sign out");
      await signIn(page, ` Endpoint=sb://localhost;SharedAccessKeyName=${rootRule};SharedAccessKey=${cluster.key};UseDevelopmentEmulator=true `, "ignored");
      await see(page.getByLabel("Node n3"), "Healthy");
      await page.reload();
      await see(page, "Can lose 1 node");
      const kept = () => page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie, location.href]));
      assert.ok(!(await kept()).includes(cluster.key));
      assert.ok(!cluster.nodes[0].log.includes(cluster.key));
      await press(page, "Sign out");
      await page.getByLabel("Key name").waitFor();
      assert.doesNotMatch(await kept(), /SharedAccessSignature/);
    });
  }

  test("manages issuers and roles, and signs in with a token that it does not store", async (t) => {
    await Promise.all([create("team-a/jobs"), create("team-b/jobs")]);
    const { publicKey, privateKey } = generateKeyPairSync("ed25519");
    const claims = { iss: "https://issuer.invalid", sub: "<b>ada</b>", aud: "https://servicebus.azure.net", exp: Math.floor(Date.now() / 1000) + 3600 };
    const signed = [{ alg: "EdDSA" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    const token = `${signed}.${sign(null, Buffer.from(signed), privateKey).toString("base64url")}`;

    const owner = await signedIn(t);
    const dialog = owner.getByRole("dialog");
    await visit(owner, "access");
    await press(owner, "New issuer");
    await dialog.getByLabel("Name").fill("staff");
    await dialog.getByLabel("URL").fill(claims.iss);
    await dialog.getByText("More").click();
    await dialog.getByLabel("Public keys").fill(JSON.stringify({ keys: [publicKey.export({ format: "jwk" })] }));
    await press(dialog, "Create");
    await press(owner, "Grant a role");
    await dialog.getByRole("combobox").first().selectOption("monitor");
    await dialog.getByLabel("Id", { exact: true }).fill(claims.sub);
    await dialog.getByLabel("Scope").fill("team-a/*");
    await press(dialog, "Grant");
    await see(owner.getByRole("table").last(), claims.sub);

    const page = await open(t);
    await signIn(page, token);
    await see(page, `staff:${claims.sub}`);
    await see(page, "team-a/jobs");
    assert.equal(await page.getByText("team-b/jobs").count(), 0);
    assert.equal(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]).includes("eyJ")), false);
    await page.getByRole("link", { name: "team-a/jobs" }).click();
    await see(page, "Since it was created");
    assert.equal(await page.getByRole("link", { name: "Messages" }).count(), 0);

    await press(owner, "Revoke…");
    await press(dialog, "Revoke");
    await see(page, "Your sign-in has expired");
    await see(owner, "Nobody has a role.");
    await press(owner, "Delete…");
    await press(dialog, "Delete");
    await see(owner, "No issuer is trusted");
  });

  test("a key's rights apply, until it is revoked", async (t) => {
    await Promise.all([create("mine"), create("theirs")]);
    await cluster.send("mine", [{ body: "for my eyes" }]);
    const { primaryKey } = await cluster.api("POST", "key", { path: "mine", name: "reader" }, { rights: ["Listen"] });
    const page = await open(t);
    await signIn(page, primaryKey, "mine/reader");
    await press(page, "Open");
    await see(page.locator("pre"), "for my eyes");
    assert.equal(await page.getByRole("button", { name: /Send|Purge|Delete/ }).count(), 0);
    await visit(page, "entity", { path: "theirs" });
    await page.getByRole("alert").waitFor();
    await cluster.api("DELETE", "key", { path: "mine", name: "reader" });
    await see(page, "its key or role was changed");
  });

  test("deleting a topic shows what it holds now, and deletes no more than that", async (t) => {
    await create("growing", "topic");
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    await visit(page, "entity", { path: "growing", tab: "settings" });
    assert.ok(await page.getByLabel("Enable partitioning").isDisabled());
    for (const name of ["a", "b"]) await create(`growing/Subscriptions/${name}`, "subscription");
    await press(page, "Delete topic…");
    await see(dialog, "its 2 subscriptions and 0 messages");
    await cluster.send("growing", [{ body: "late" }]);
    await dialog.getByLabel("to confirm").fill("growing");
    await press(dialog, "Delete topic");
    await see(dialog, "It was not deleted.");
    await see(dialog, "its 2 subscriptions and 2 messages");
    assert.equal((await counts("growing/Subscriptions/a")).ready, 1);
    await cluster.send("growing", [{ body: "later" }]);
    await dialog.getByLabel("Also delete").check();
    await dialog.getByLabel("to confirm").fill("growing");
    await press(dialog, "Delete topic");
    await see(page, "Deleted growing.");
  });

  test("creates, edits, sends to and deletes entities, and tries a filter", async (t) => {
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    const path = "shop/events/Subscriptions/eu";
    await visit(page, "entities");
    await press(page, "New topic");
    await dialog.getByLabel("Name", { exact: true }).fill("bad name");
    await press(dialog, "Create");
    await see(dialog, "is not valid");
    await dialog.getByLabel("Name", { exact: true }).fill("shop/events");
    await press(dialog, "Create");
    await press(page, "New subscription");
    await dialog.getByLabel("Name", { exact: true }).fill("eu");
    await dialog.getByLabel("SQL filter").fill("id = 9007199254740993");
    await press(dialog, "Create");

    await page.getByRole("link", { name: "Rules" }).click();
    await press(page.locator("table"), "Try");
    const sample = await addProperty(page, "id", "int64", "0");
    for (const [id, verdict] of [["9007199254740992", "The message does not match."], ["9007199254740993", "The message matches."]]) {
      await setProperty(sample, "int64", id);
      await press(page.locator("form"), "Try");
      await see(page, verdict);
    }
    await press(page, "Send to the topic");
    await dialog.getByLabel("Body").fill("grüß dich");
    await addProperty(dialog, "id", "int64", "9007199254740993");
    await press(dialog, "Send");
    await see(page, "Sent to shop/events.");
    assert.equal((await cluster.api("GET", "messages", { path })).messages[0].body, "grüß dich");

    await page.getByRole("link", { name: "Settings" }).click();
    await page.getByLabel("Lock duration").fill("20m");
    await press(page, "Save");
    await see(page, "Settings saved.");
    assert.equal((await cluster.api("GET", "entity", { path })).settings.LockDuration, "PT20M");
    const lifetime = async () => (await cluster.api("GET", "entity", { path })).settings.DefaultMessageTimeToLive;
    await page.reload();
    await page.getByLabel("Default message time to live").fill("1h");
    await press(page, "Save");
    await see(dialog, "new messages will expire sooner");
    await press(dialog, "Cancel");
    assert.notEqual(await lifetime(), "PT1H");
    await press(page, "Save");
    await press(dialog, "Save anyway");
    await see(page, "Settings saved.");
    assert.equal(await lifetime(), "PT1H");
    await press(page, "Delete subscription…");
    await dialog.getByLabel("to confirm").fill(path);
    await press(dialog, "Delete subscription");
    await see(page, `Deleted ${path}.`);
    await assert.rejects(counts(path));
  });

  test("follows links to names with punctuation at their ends", async (t) => {
    const topic = "-Shop/Fault--Order--";
    await create(topic, "topic");
    await create(`${topic}/Subscriptions/_a$b.`, "subscription");
    await cluster.api("POST", "messages", { path: topic }, { messages: [{ body: "found it" }] });
    const page = await signedIn(t);
    await visit(page, "entity", { path: topic, tab: "subscriptions" });
    await page.getByRole("link", { name: "_a$b." }).click();
    await page.getByRole("link", { name: "Messages" }).click();
    await page.reload();
    await see(page, "found it");
  });
});

test("pages through 10,000 entities and finds one", async (t) => {
  const topic = (i) => ({ Name: `topic-${i}`, Subscriptions: times(999, (j) => ({ Name: `reader-${i}-${j}` })) });
  const large = await startCluster({ Topics: times(10, topic) });
  t.after(large.stop);
  const page = await signedIn(t, { on: large });
  await visit(page, "entities");
  await see(page, "1–50 of 10,000");
  await press(page, "Next");
  await see(page, "51–100 of 10,000");
  assert.equal(await page.locator("tbody tr").count(), 50);
  await page.getByLabel("Search").fill("READER-7-998");
  await see(page, "1 entity");
  await see(page.locator("tbody"), "reader-7-998");
});

test("says while an upgrade is not finalized", async (t) => {
  const page = await signedIn(t);
  await see(page, "Can lose 1 node");
  const notice = page.getByText("The upgrade is not finalized");
  assert.equal(await notice.count(), 0);
  // A new cluster has nothing to finalize, so its answer is changed on the way.
  await page.route(/\$api\/status/, async (route) => route.fulfill({ json: { ...(await cluster.api("GET", "status")), unfinalized: true } }));
  await notice.waitFor();
  await page.unrouteAll({ behavior: "wait" });
  await notice.waitFor({ state: "detached" });
});

test("shows a failover as it happens", async (t) => {
  const page = await signedIn(t, { node: await cluster.follower() });
  await see(page, "Can lose 1 node");
  const leader = await killLeader(t);
  await see(page, `${leader.name} is unreachable`);
  await see(page, new RegExp(`(?!${leader.name})n\\d became leader`));
  await see(page, "Cannot lose a node");
});
