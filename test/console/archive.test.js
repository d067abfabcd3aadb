import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, press, rootRule, times, visit } from "./fixture.js";
import { complete, fact, lists, openTab, peek, reader, rows, secondClick } from "./messages.js";
import { cluster, counts, create, killLeader, see, together } from "./suite.js";

async function archived(path, count) {
  await create(path, "queue", { Archive: "1h" });
  await cluster.send(path, times(count, (i) => ({ messageId: `${path}-${i + 1}`, properties: { n: i + 1 } })));
  await complete(path, count);
}

const numbersIn = async (path) => (await peek(path)).map(({ properties }) => properties.n);

together("the archive", () => {
  test("shows how each message left, and Find leads there", async (t) => {
    await create("history", "queue", { Archive: "1h" });
    const page = await openTab(t, "history", "archive");
    await see(page, "The archive is empty.");
    await cluster.send("history", [{ messageId: "settled", body: "done at last" }]);
    await complete("history", 1);
    await cluster.send("history", [{ timeToLive: "1s" }]);
    await see(rows(page).first(), `by ${rootRule}`);
    await see(rows(page).nth(1), "Expired");
    await visit(page, "find", { messageId: "settled" });
    await page.getByRole("row", { name: /Archive.*Completed/ }).getByRole("link").click();
    await see(reader(page), "done at last");
    for (const [name, value] of [["Outcome", "Completed"], ["Settled by", rootRule], ["Deliveries", "1"]]) await fact(page, name, value);
    await see(reader(page).locator('dt:text-is("Archived") + dd'), /^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC/);
  });

  test("replays by filter, by time and singly, to the entity or another queue, and only once confirmed", async (t) => {
    await Promise.all([archived("replayed", 6), create("replayed-to")]);
    const page = await openTab(t, "replayed", "archive", { scheme: "https" });
    const dialog = page.getByRole("dialog");
    await page.getByLabel("SQL filter").fill("n > 4");
    await press(page, "Search");
    await lists(page, [5, 6]);
    await press(reader(page), "Replay…");
    await press(dialog, "Replay 1 message");
    await see(dialog, "Replayed 1 message.");
    await press(dialog, "Close");

    await page.getByRole("button", { name: "Replay…" }).first().click();
    await see(dialog, "2 messages will be copied from the archive to replayed.");
    await secondClick(dialog, "Replay 2 messages");
    for (const [label, value, answer] of [
      ["Archived before", "2001-01-01T00:00", "No message is selected."], ["Archived before", "2101-01-01T00:00", "2 messages will"],
      ["To another queue", "mistyped", /mistyped.*not/], ["To another queue", "replayed-to", "2 messages will be copied from the archive to replayed-to."],
    ]) {
      await dialog.getByLabel(label).fill(value);
      await press(dialog, "Count");
      await see(dialog, answer);
    }
    assert.deepEqual(await numbersIn("replayed-to"), []);
    await press(dialog, "Replay 2 messages");
    await see(dialog, "Replayed 2 messages.");
    assert.deepEqual([await numbersIn("replayed"), await numbersIn("replayed-to"), (await counts("replayed")).archived], [[5], [5, 6], 6]);
  });

  test("a purge says what it takes from the archive, and can leave that", async (t) => {
    await archived("forgotten", 3);
    await cluster.send("forgotten", [{}, {}]);
    const page = await openTab(t, "forgotten", "messages");
    const dialog = page.getByRole("dialog");
    await press(page, "Purge…");
    await see(dialog, "5 messages will be deleted for good. Of those, 3 are in the archive.");
    await dialog.getByLabel("Keep those that are in the archive").check();
    await press(dialog, "Count");
    await press(dialog, "Purge 2 messages");
    await see(dialog, "Deleted 2 messages.");
    await visit(page, "entity", { path: "forgotten", tab: "archive" });
    await lists(page, [1, 2, 3]);
    await press(page, "Purge…");
    await press(dialog, "Purge 3 messages");
    await see(dialog, "Deleted 3 messages.");
    await press(dialog, "Close");
    await see(page, "The archive is empty.");
  });
});

test("a replay at a rate copies each message once, through a lost answer and the loss of the leader", async (t) => {
  await archived("steady", 100);
  const page = await openTab(t, "steady", "archive", { node: await cluster.follower(), scheme: "https" });
  const dialog = page.getByRole("dialog");
  await lists(page, times(25, (i) => i + 1));
  await page.getByRole("button", { name: "Replay…" }).first().click();
  await dialog.getByLabel("Messages a second").fill("100");
  let steps = 0;
  await page.route("**/sweep?*", async (route) => {
    if (!route.request().postDataJSON().selection || ++steps !== 2) return route.continue();
    await route.fetch();
    await see(dialog, "20 of 100.");
    await killLeader(t);
    await route.abort();
  });
  await press(dialog, "Replay 100 messages");
  await see(dialog, "Replayed 100 messages.");
  await eventually(async () => assert.deepEqual(await numbersIn("steady"), times(100, (i) => i + 1)));
});
