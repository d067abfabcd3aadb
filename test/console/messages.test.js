import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { promisify } from "node:util";
import { press, rootRule, times, visit } from "./fixture.js";
import { amqpString, choose, downloaded, fact, lists, lock, openTab, peek, reader, rows } from "./messages.js";
import { addProperty } from "./properties.js";
import { cluster, create, inView, phone, see, signedIn, together } from "./suite.js";

const range = (first, last) => times(last - first + 1, (i) => first + i);

together("messages", () => {
  test("browses by keyboard without locking, and lays JSON out exactly", async (t) => {
    await create("browse");
    await cluster.send("browse", [
      { body: '{"id":12345678901234567890,"lines":[1.10,{}],"say":"a\\",b"}' }, { bodyBase64: "/wBB" }, ...times(28, (i) => ({ body: `plain ${i + 3}` })),
    ]);
    const page = await signedIn(t);
    await page.keyboard.press("/");
    await page.keyboard.type("brow");
    await see(page, "1 entity");
    await page.getByLabel("Search").blur();
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "Messages" }).click();
    assert.equal(await page.locator("pre").textContent(), '{\n  "id": 12345678901234567890,\n  "lines": [\n    1.10,\n    {}\n  ],\n  "say": "a\\",b"\n}');
    await page.keyboard.press("j");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Tab");
    await see(page.locator("pre"), "ff 00 41");
    await press(page, "Next");
    await see(page.locator("pre"), "plain 26");
    const { counts, totals } = await cluster.api("GET", "entity", { path: "browse" });
    assert.deepEqual([counts.ready, totals.delivered], [30, 0]);
  });

  test("a message full of markup stays text", async (t) => {
    const markup = `"'><img src=x onerror=alert(1)><script>alert(2)</script><b>&amp;</b>`;
    await create("markup", "queue", { RequiresSession: true, UserMetadata: markup });
    const message = { subject: markup, messageId: markup, sessionId: markup, contentType: "text/html", properties: { [markup]: markup } };
    await cluster.send("markup", [{ ...message, body: markup }, { ...message, body: JSON.stringify({ [markup]: markup }) }]);
    await cluster.placeDead("markup", [{ ...message, properties: { DeadLetterReason: markup, DeadLetterErrorDescription: markup } }]);
    const page = await signedIn(t);
    const staysText = async (scope) => {
      await see(scope, markup);
      assert.equal(await page.locator("main, dialog").locator("img, script, b").count(), 0);
    };
    await visit(page, "entity", { path: "markup", tab: "sessions" });
    await staysText(page.locator("table"));
    // The answer stays open, and so holds the session, until the node ends.
    cluster.api("POST", "receive", { path: "markup" }, { most: 1, session: markup, waitMilliseconds: 20_000 }).catch(() => {});
    await see(page.locator("table"), /On n\d/);
    await page.getByRole("link", { name: markup }).click();
    assert.equal(await page.locator("pre").textContent(), markup);
    await staysText(page.locator("dt"));
    await choose(page, 2);
    assert.equal(await page.locator("pre .key").textContent(), JSON.stringify(markup));
    await staysText(page.locator("dd"));
    await page.getByRole("link", { name: "Dead letters" }).click();
    await press(page.locator(".reasons"), "Purge…");
    await staysText(page.getByRole("dialog"));
    await visit(page, "entity", { path: "markup", tab: "settings" });
    assert.equal(await page.getByLabel("User metadata").inputValue(), markup);
    await visit(page, "entity", { path: "<b>missing" });
    await see(page.getByRole("alert"), "<b>missing");
    // The browser logs this refusal, which is the one that is wanted.
    page.removeAllListeners("console");
    await assert.rejects(page.evaluate(() => (document.body.innerHTML = "")), /TrustedHTML/);
  });

  test("the list and the open message follow what happens to messages", async (t) => {
    await create("live", "queue", { LockDuration: "1h" });
    const page = await openTab(t, "live", "messages");
    await see(page, "There are no messages.");
    await cluster.send("live", [{ body: "first" }]);
    await fact(page, "State", "Active");
    const lockTokens = await lock("live", 1);
    const dueIn = (milliseconds) => new Date(Date.now() + milliseconds).toISOString();
    await cluster.send("live", [{ body: "soon", scheduledEnqueueTime: dueIn(1000) }, { body: "later", scheduledEnqueueTime: dueIn(3_600_000) }]);
    await fact(page, "State", "Locked");
    await see(rows(page).filter({ hasText: "first" }), "Locked");
    await see(rows(page).filter({ hasText: "later" }), "Scheduled");
    await rows(page).filter({ hasText: "soon", hasNotText: "Scheduled" }).waitFor();
    await cluster.api("POST", "settle", { path: "live" }, { lockTokens });
    await see(reader(page), "Message 1 is no longer here.");
    assert.equal(await reader(page).getByRole("button", { name: "Delete…" }).count(), 0);
    await rows(page).filter({ hasText: "first" }).waitFor({ state: "detached" });
  });

  test("the address holds the page and the message through Back, reload and a delete", async (t) => {
    await create("paged");
    await cluster.send("paged", times(75, (i) => ({ body: `number ${i + 1}` })));
    const page = await openTab(t, "paged", "messages");
    await lists(page, range(1, 25));
    const next = page.getByRole("button", { name: "Next" });
    await next.press("Enter");
    await lists(page, range(26, 50));
    await page.keyboard.press("Enter");
    await lists(page, range(51, 75));
    assert.deepEqual(await next.evaluate((button) => [button.ariaDisabled, button === document.activeElement]), ["true", true]);
    await choose(page, 60);
    await page.reload();
    await see(reader(page), "number 60");
    await press(page, "Previous");
    await lists(page, range(26, 50));
    await page.goBack();
    await see(reader(page), "number 60");
    await press(page, "Delete…");
    await press(page.getByRole("dialog"), "Delete 1 message");
    await press(page.getByRole("dialog"), "Close");
    await lists(page, range(51, 75).filter((number) => number !== 60));
    await see(reader(page), "Message 60 is not here.");
  });

  test("on a phone an opened message and a dialog's error are in view", async (t) => {
    await create("pocket");
    await cluster.send("pocket", times(25, (i) => ({ messageId: `a-long-message-id-${"0".repeat(60)}${i}`, body: `number ${i + 1}` })));
    const page = await openTab(t, "pocket", "messages", { viewport: phone });
    await choose(page, 3);
    await inView(reader(page).getByText("number 3"));
    await page.reload();
    await inView(reader(page).getByText("number 3"));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), phone.width);
    await press(page, "Send a message");
    await addProperty(page, "n", "int32", "seven");
    await page.getByLabel("Subject").press("Enter");
    await inView(page.getByRole("alert").filter({ hasText: "not a valid int32" }));
  });

  test("shows all of any body, as text or hex, and downloads it", async (t) => {
    await create("bodies");
    // The parts end within a character of three bytes.
    const long = `${"€".repeat(100_000)}the end`;
    const binary = Buffer.concat([Buffer.from([0xff]), randomBytes(20_479), Buffer.from("tail")]);
    await cluster.send("bodies", [{ body: long }, { bodyBase64: binary.toString("base64") }, { body: "\x08\x01\x12\x02hi" }, { bodyAmqp: amqpString('{"grüß":1}') }]);
    const page = await openTab(t, "bodies", "messages", { scheme: "https" });
    const body = page.getByRole("region", { name: "Body" });
    let shown = "";
    for (const part of ["1–131,072", "131,073–262,144", "262,145–300,007"]) {
      if (shown) await press(body, "Next");
      await see(body, `Bytes ${part} of 300,007`);
      shown += await body.locator("pre").textContent();
    }
    assert.ok(shown === long);
    assert.ok((await downloaded(page)).equals(Buffer.from(long)));
    await choose(page, 2);
    await see(body, "Bytes 1–16,384 of 20,484");
    await press(body, "Next");
    await see(body, "0005000 74 61 69 6c");
    assert.ok((await downloaded(page)).equals(binary));
    await choose(page, 3);
    await see(body, "08 01 12 02 68 69");
    await choose(page, 4);
    await see(body, '"grüß": 1');
    await press(body, "Hex");
    await see(body, "0000000 7b 22 67 72 c3 bc");
    assert.equal(String(await downloaded(page)), '{"grüß":1}');
  });

  test("sends a scheduled message with every field and typed properties", async (t) => {
    await create("composed");
    const page = await openTab(t, "composed", "messages", { timezoneId: "Asia/Kolkata" });
    const dialog = page.getByRole("dialog");
    await press(page, "Send a message");
    await dialog.getByLabel("Body").fill("not lost");
    for (const _ of [1, 2, 3]) await page.keyboard.press("Escape");
    await dialog.getByText("More fields").click();
    for (const label of ["To", "Reply to", "Partition key"]) await dialog.getByLabel(label, { exact: true }).fill(`my ${label}`);
    await addProperty(dialog, "number", "int64", "42");
    await addProperty(dialog, "text", "string", "42");
    const twin = await addProperty(dialog, "text", "int32", "7");
    await dialog.getByLabel("Schedule for").fill("2001-01-31T12:00");
    await press(dialog, "Send");
    await see(dialog, "has passed");
    await dialog.getByLabel("Schedule for").fill("2101-01-31T12:00");
    await press(dialog, "Send");
    await see(dialog, "There are two properties named text.");
    await twin.getByLabel("Property name").fill("small");
    await dialog.getByRole("button", { name: "Send" }).dblclick();
    await fact(page, "Scheduled for", "2101-01-31 12:00:00 UTC+5:30");
    await fact(page, "number", "42int64");
    await fact(page, "text", '"42"string');
    assert.deepEqual((await peek("composed")).map(({ body, to, replyTo, partitionKey, scheduledEnqueueTime, properties }) => [body, to, replyTo, partitionKey, scheduledEnqueueTime, properties]),
      [["not lost", "my To", "my Reply to", "my Partition key", "2101-01-31T06:30:00Z", { number: 42, text: "42", small: { type: "int32", value: "7" } }]]);
  });

  test("says when a send was dropped", async (t) => {
    await Promise.all([create("once", "queue", { RequiresDuplicateDetection: true }), create("unheard", "topic")]);
    await cluster.send("once", [{ messageId: "seen" }]);
    const page = await signedIn(t);
    for (const [path, why] of [["once", "duplicate detection has seen"], ["unheard", "no subscription matches"]]) {
      await visit(page, "entity", { path });
      await page.getByRole("heading", { name: path }).waitFor();
      await press(page, "Send a message");
      await page.getByLabel("Message id").fill("seen");
      await press(page, "Send");
      await see(page.getByRole("dialog"), `The message was dropped: ${why}`);
      assert.equal(await page.getByText("Sent to").count(), 0);
    }
    await page.route("**/messages?*", (route) => press(page, "Cancel").then(() => route.continue()));
    await press(page, "Send");
    await see(page.locator(".toasts"), "The message was dropped");
  });

  test("shows a session's state, and keeps the page of sessions", async (t) => {
    await create("chats", "queue", { RequiresSession: true });
    await cluster.send("chats", times(51, (i) => ({ sessionId: `chat-${100 + i}`, body: `in ${100 + i}` })));
    const connection = `Endpoint=sb://${cluster.nodes[0].address};SharedAccessKeyName=${rootRule};SharedAccessKey=${cluster.key};UseDevelopmentEmulator=true`;
    await promisify(execFile)("go", ["run", "./sessionstate", connection, "chats", "chat-150", '{"step":3}'], { cwd: import.meta.dirname });
    const page = await openTab(t, "chats", "sessions");
    await press(page, "Next");
    await press(page, "Show 10 B");
    await see(page.getByRole("dialog"), '"step": 3');
    assert.equal(String(await downloaded(page)), '{"step":3}');
    await press(page, "Close");
    await page.getByRole("link", { name: "chat-150" }).click();
    await lists(page, [51]);
    await page.goBack();
    await see(page, "51–51");
  });

  test("dead letters appear as they come, and a reason shows only its own", async (t) => {
    await create("reasons");
    const page = await openTab(t, "reasons", "dead-letters");
    await see(page.locator(".reasons"), "There are no dead letters.");
    const long = (word) => `${"The handler failed.\n".repeat(20)}${word} ${"at Orders.Handle ".repeat(20)}`;
    await cluster.placeDead("reasons", [long("timeout"), long("schema"), undefined, long("timeout")].map((DeadLetterReason) => ({ properties: { DeadLetterReason } })));
    await lists(page, [1, 2, 3, 4]);
    for (const [name, numbers] of [["schema", [2]], ["No reason given", [3]], ["timeout", [1, 4]]]) {
      await page.locator(".reasons a").filter({ hasText: name }).click();
      await lists(page, numbers);
    }
    await cluster.placeDead("reasons", [{ properties: { DeadLetterReason: long("timeout") } }]);
    // The form cannot hold the reason's line breaks, and must not lose them.
    await press(page, "Search");
    await lists(page, [1, 4, 5]);
    await see(page.locator(".reasons tr").filter({ hasText: "timeout" }), /^3$/);
    await press(page, "Clear");
    await lists(page, [1, 2, 3, 4, 5]);
  });
});
