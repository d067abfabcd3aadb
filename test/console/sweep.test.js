import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, press, times, visit } from "./fixture.js";
import { lists, lock, openAt, openTab, peek, secondClick } from "./messages.js";
import { cluster, counts, create, killLeader, see, signedIn, together } from "./suite.js";

together("purge and redrive", () => {
  test("redrives one reason, purges by filter and deletes one message, each only once confirmed", async (t) => {
    await create("failing");
    const dead = (count, DeadLetterReason) => times(count, (n) => ({ body: "x", properties: { DeadLetterReason, n } }));
    await cluster.placeDead("failing", [...dead(2500, "Timeout"), ...dead(10, "BadSchema")]);
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    await visit(page, "entity", { path: "failing", tab: "dead-letters" });
    await press(page.getByRole("row", { name: /Timeout.*2,500/ }), "Redrive…");
    await see(dialog, "2,500 messages will go back");
    assert.equal((await counts("failing")).deadLettered, 2510);
    await press(dialog, "Redrive 2,500 messages");
    await see(dialog, "Redrove 2,500 messages.");
    await press(dialog, "Close");
    assert.equal((await counts("failing")).ready, 2500);

    await press(page, "Purge all…");
    await see(dialog, "10 messages will be deleted");
    await dialog.getByLabel("Only messages that match").fill("n <");
    await press(dialog, "Count");
    await dialog.getByRole("alert").waitFor();
    await dialog.getByLabel("Only messages that match").fill("n < 4");
    await press(dialog, "Count");
    await see(dialog, "4 messages will be deleted");
    await cluster.placeDead("failing", dead(1, "Later"));
    await press(dialog, "Purge 4 messages");
    await see(dialog, "Deleted 4 messages.");
    await press(dialog, "Close");

    await see(page, "Later");
    await press(page, "Delete…");
    await press(dialog, "Delete 1 message");
    await see(dialog, "Deleted 1 message.");
    const { messages } = await cluster.api("GET", "messages", { path: "failing/$DeadLetterQueue" });
    assert.deepEqual(messages.map((message) => message.properties.n), [5, 6, 7, 8, 9, 0]);
  });

  test("takes what a search found, and offers nothing wider by itself", async (t) => {
    await create("sought");
    await cluster.placeDead("sought", ["o'clock", "o'clock", "other"].map((messageId, n) => ({ messageId, body: `body ${n}`, properties: { n } })));
    const page = await openAt(t, "entity", { path: "sought", tab: "dead-letters", contains: "body 2" });
    const dialog = page.getByRole("dialog");
    await press(page, "Purge these…");
    await see(dialog, "This can take more than your search found");
    await see(dialog, "Count the matching messages first.");
    assert.equal(await dialog.locator("form").getAttribute("aria-busy"), null);
    await visit(page, "entity", { path: "sought", tab: "dead-letters", messageId: "o'clock", where: "n = 1 OR n = 2" });
    await lists(page, [2]);
    await press(page, "Redrive these…");
    await press(dialog, "Redrive 1 message");
    await see(dialog, "Redrove 1 message.");
    assert.deepEqual((await peek("sought")).map(({ body }) => body), ["body 1"]);
  });

  test("purges only what it counted, and counts truly when an answer is lost", async (t) => {
    await create("exact", "queue", { LockDuration: "1h" });
    await cluster.send("exact", times(45, (n) => ({ body: `${n}` })));
    const lockTokens = await lock("exact", 5);
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    await visit(page, "entity", { path: "exact", tab: "messages" });
    await press(page, "Purge…");
    await see(dialog, "40 messages will be deleted");
    await cluster.api("POST", "settle", { path: "exact" }, { lockTokens, release: true });
    let lost = 0;
    await page.route("**/sweep?*", async (route) => {
      if (!route.request().postDataJSON().selection || lost > 0) return route.continue();
      lost++;
      await route.fetch();
      await route.abort();
    });
    await press(dialog, "Purge 40 messages");
    await see(dialog, "Deleted 40 messages.");
    assert.deepEqual([lost, (await counts("exact")).ready], [1, 5]);
  });

  test("a double click or a second Enter destroys nothing", async (t) => {
    await Promise.all([create("twice"), create("twice-topic", "topic")]);
    await create("twice-topic/Subscriptions/s", "subscription");
    await cluster.send("twice", times(7, (n) => ({ body: "x", properties: { n } })));
    await cluster.placeDead("twice", times(7, (n) => ({ body: "x", properties: { n } })));
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    const destructive = [];
    page.on("request", (request) => {
      if (request.method() === "DELETE" || (request.url().includes("/sweep?") && !request.postDataJSON().dryRun)) destructive.push(request.url());
    });
    const named = (name) => dialog.getByRole("button", { name, exact: true });
    for (const [tab, opener, confirm] of [["messages", "Purge…", "Purge 4 messages"], ["dead-letters", "Redrive all…", "Redrive 4 messages"]]) {
      await visit(page, "entity", { path: "twice", tab });
      await press(page, opener);
      await see(dialog, "7 messages will");
      const where = dialog.getByLabel("Only messages that match");
      await where.fill("n < 4");
      await named("Count").dblclick({ delay: 80 });
      await see(dialog, "4 messages will");
      for (const target of [where, where, named("Count"), named("Count")]) {
        await named(confirm).click({ trial: true });
        await target.press("Enter");
      }
      await secondClick(dialog, confirm);
      await press(dialog, "Cancel");
    }
    await visit(page, "entity", { path: "twice-topic/Subscriptions/s", tab: "rules" });
    await page.getByRole("button", { name: "Delete…" }).press("Enter");
    await page.keyboard.press("Enter");
    await dialog.waitFor({ state: "detached" });
    await press(page, "Delete…");
    await secondClick(dialog, "Delete");
    await press(dialog, "Cancel");
    assert.deepEqual(destructive, []);
    const { ready, deadLettered } = await counts("twice");
    assert.deepEqual([ready, deadLettered], [7, 7]);
  });

  test("a redrive says that it is retrying while offline, and how many moved when it is stopped", async (t) => {
    await create("offline");
    await cluster.placeDead("offline", times(500, () => ({ body: "x" })));
    const page = await openTab(t, "offline", "dead-letters");
    const dialog = page.getByRole("dialog");
    const moved = async () => (await counts("offline")).ready;
    async function start() {
      await press(page, "Redrive all…");
      await dialog.getByLabel("Messages a second").fill("5");
      await dialog.getByRole("button", { name: /^Redrive \d+ messages/ }).click();
      await see(dialog, /^[1-9]\d* of \d+\./);
    }
    await start();
    await secondClick(dialog, "Stop");
    await page.context().setOffline(true);
    await see(dialog, "The node does not answer. Retrying…");
    await press(dialog, "Stop");
    const atLeast = Number((await dialog.getByText(/^Stopped. Redrove at least \d+ of 500 messages/).textContent()).match(/\d+/));
    const before = await moved();
    assert.ok(atLeast > 0 && [atLeast, atLeast + 1].includes(before), `${atLeast} and ${before}`);
    await page.context().setOffline(false);
    await press(dialog, "Close");

    await start();
    await press(dialog, "Stop");
    const result = await dialog.getByText(/^Stopped. Redrove \d+ of/).textContent();
    assert.equal(result, `Stopped. Redrove ${(await moved()) - before} of ${500 - before} messages.`);
    await secondClick(dialog, "Close");
    assert.ok(await dialog.isVisible());
  });
});

test("a purge goes on through the loss of the leader, and counts truly", async (t) => {
  await create("outlasting");
  for (const _ of [1, 2, 3]) await cluster.send("outlasting", times(2000, (n) => ({ properties: { n } })));
  const page = await openTab(t, "outlasting", "messages", { node: await cluster.follower(), scheme: "https" });
  const dialog = page.getByRole("dialog");
  await press(page, "Purge…");
  await dialog.getByLabel("Only messages that match").fill("n > 0");
  await press(dialog, "Count");
  let steps = 0;
  await page.route("**/sweep?*", async (route) => {
    if (route.request().postDataJSON().selection && ++steps === 2) await killLeader(t);
    await route.continue();
  });
  await press(dialog, "Purge 5,997 messages");
  await see(dialog, "Deleted 5,997 messages.");
  assert.ok(steps >= 2);
  await eventually(async () => assert.equal((await counts("outlasting")).ready, 3));
});
