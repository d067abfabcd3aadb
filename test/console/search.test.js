import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, press, signIn, times, visit } from "./fixture.js";
import { fact, lists, lock, openAt, openTab, reader } from "./messages.js";
import { cluster, counts, create, open, see, together } from "./suite.js";

together("search", () => {
  test("finds by each condition, keeps it in the address, and locks nothing", async (t) => {
    await create("haystack", "queue", { LockDuration: "1h" });
    await cluster.send("haystack", times(60, (i) => ({ messageId: `id-${i + 1}`, sessionId: `s${i % 30}`, body: i % 20 === 9 ? "a needle" : "hay", properties: { n: i + 1 } })));
    await lock("haystack", 2);
    const page = await openTab(t, "haystack", "messages", { scheme: "https" });
    await page.getByText("More conditions").click();
    async function search(label, value) {
      await page.getByLabel(label).fill(value);
      await page.keyboard.press("Enter");
    }
    await search("Text in the body", "needle");
    await lists(page, [10, 30, 50]);
    await search("SQL filter", "n > 10");
    await lists(page, [30, 50]);
    await page.reload();
    await lists(page, [30, 50]);
    assert.equal(await page.getByLabel("SQL filter").inputValue(), "n > 10");
    await page.goBack();
    await lists(page, [10, 30, 50]);
    await search("SQL filter", "n >");
    await page.getByRole("alert").waitFor();
    await lists(page, []);
    await search("SQL filter", "10 / (n - 10) >= 0");
    await see(page, "The filter fails on 1 message, which is left out");
    await page.getByText("More conditions").click();
    for (const [label, value, numbers] of [["Message id", "id-7", [7]], ["Session", "s4", [5, 35]], ["From number", "59", [59, 60]]]) {
      await press(page, "Clear");
      await search(label, value);
      await lists(page, numbers);
    }
    await page.getByRole("combobox").selectOption("locked");
    await search("Enqueued since", "2001-01-01T00:00");
    await lists(page, [1, 2]);
    await search("Enqueued before", "2002-01-01T00:00");
    await see(page, "No message matches.");
    await press(page, "Purge…");
    await see(page.getByRole("dialog"), "This can take more than your search found");
    assert.equal((await counts("haystack")).ready, 58);
  });

  test("a long search shows its progress, stops and continues", async (t) => {
    await create("lengthy");
    await cluster.send("lengthy", times(6, () => ({ body: "needle" })));
    const page = await openTab(t, "lengthy", "messages");
    // Asking for one message at a time stands in for a queue that takes many steps to read.
    let allowed = 2;
    await page.route(/\/search\?.*contains/, (route) => allowed-- > 0 && route.continue({ url: route.request().url().replace(/top=\d+/, "top=1") }));
    await page.getByLabel("Text in the body").fill("needle");
    await press(page, "Search");
    await see(page, "Searching: 2 of about 6");
    await lists(page, [1, 2]);
    await Promise.all([page.waitForEvent("requestfailed", (request) => request.url().includes("contains")), press(page, "Stop")]);
    await see(page, "Stopped after 2 of about 6");
    allowed = Infinity;
    await press(page, "Continue");
    await see(page, "Searched 6 messages");
    await lists(page, [1, 2, 3, 4, 5, 6]);
  });

  test("the rows of the search before are dimmed until the next one answers", async (t) => {
    await create("sluggish");
    await cluster.send("sluggish", [{ body: "hay" }]);
    const page = await openTab(t, "sluggish", "messages");
    await lists(page, [1]);
    await page.route(/\/search\?.*contains/, () => {});
    await page.getByLabel("Text in the body").fill("needle");
    await press(page, "Search");
    await eventually(async () => assert.ok(await page.locator(".results > :has(table)").evaluate((list) => getComputedStyle(list).opacity < 0.5)));
  });

  test("Find says where each copy is, and leads to it", async (t) => {
    await Promise.all([create("found-topic", "topic"), create("found-queue")]);
    for (const name of ["a", "b"]) await create(`found-topic/Subscriptions/${name}`, "subscription", { LockDuration: "1h" });
    await cluster.send("found-topic", [{ messageId: "order-1234", body: "published" }, { messageId: "other" }]);
    await cluster.placeDead("found-queue", [{ messageId: "other" }, { messageId: "order-1234", body: "it died here" }]);
    await lock("found-topic/Subscriptions/b", 1);
    const page = await openAt(t, "find", {});
    await page.getByLabel("Message id").fill("order-1234");
    await page.keyboard.press("Enter");
    await see(page, "Found 3 messages.");
    await see(page.getByRole("row", { name: "found-topic / a" }), "Active");
    await see(page.getByRole("row", { name: "found-topic / b" }), "Locked");
    await page.getByRole("row", { name: "Dead letters" }).getByRole("link").click();
    await see(reader(page), "it died here");
    await fact(page, "Message id", "order-1234");
    await page.goBack();
    await see(page, "Found 3 messages.");

    const { primaryKey } = await cluster.api("POST", "key", { path: "found-queue", name: "reader" }, { rights: ["Listen"] });
    const limited = await open(t);
    await signIn(limited, primaryKey, "found-queue/reader");
    await limited.getByRole("link", { name: "Find" }).waitFor();
    await visit(limited, "find", { messageId: "order-1234" });
    await see(limited, "Found 1 message.");
    // Such a key cannot read the count that otherwise offers this tab.
    await visit(limited, "entity", { path: "found-queue", tab: "transfer" });
    await limited.getByRole("link", { name: "Transfer dead letters" }).waitFor();
  });
});
