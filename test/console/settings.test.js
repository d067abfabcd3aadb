// Changing and deleting entities while someone else works on them too.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, press, visit } from "./fixture.js";
import { cluster, create, see, signedIn, together } from "./suite.js";

const change = (path, settings) => cluster.api("PATCH", "entity", { path }, { settings });
const stored = async (path) => (await cluster.api("GET", "entity", { path })).settings;

together("settings", () => {
  test("settings follow a colleague's change, and neither edit is lost", async (t) => {
    await create("shared");
    const page = await signedIn(t, { scheme: "https" });
    const dialog = page.getByRole("dialog");
    const [deliveries, lock] = [page.getByLabel("Max delivery count"), page.getByLabel("Lock duration")];
    await visit(page, "entity", { path: "shared", tab: "settings" });
    await deliveries.fill("10");
    await change("shared", { MaxDeliveryCount: 3, LockDuration: "2m" });
    await eventually(async () => assert.equal(await lock.inputValue(), "2m"));
    assert.equal(await deliveries.inputValue(), "10");
    await page.getByRole("button", { name: "Save" }).dblclick();
    await see(dialog, "Max delivery count was changed to 3 while you were editing. Yours is 10.");

    // Consent covers the value that was shown, and no later one.
    await change("shared", { MaxDeliveryCount: 4 });
    await press(dialog, "Save anyway");
    await see(dialog, 'is now "4". Nothing was saved.');
    await press(dialog, "Cancel");
    await press(page, "Save");
    await see(dialog, "was changed to 4");
    await press(dialog, "Save anyway");
    await see(page, "Settings saved.");
    const { MaxDeliveryCount, LockDuration } = await stored("shared");
    assert.deepEqual([MaxDeliveryCount, LockDuration], [10, "PT2M"]);

    await change("shared", { MaxDeliveryCount: 5 });
    await eventually(async () => assert.equal(await deliveries.inputValue(), "5"));
  });

  test("a switch that is fixed still shows whether it is on", async (t) => {
    await create("fixed", "queue", { RequiresSession: true });
    const page = await signedIn(t);
    await visit(page, "entity", { path: "fixed", tab: "settings" });
    const look = (label) => page.getByLabel(label).evaluate((box) => [box.disabled, getComputedStyle(box).backgroundColor]);
    const [on, off] = [await look("Requires session"), await look("Requires duplicate detection")];
    assert.deepEqual([on[0], off[0]], [true, true]);
    assert.notEqual(on[1], off[1]);
  });

  test("deleting a forward's target names its sources, and returns to the list as it was", async (t) => {
    await create("fwd-target");
    await Promise.all([create("fwd-one", "queue", { ForwardTo: "FWD-target" }), create("fwd-two", "queue", { ForwardDeadLetteredMessagesTo: "fwd-target" })]);
    const page = await signedIn(t);
    const dialog = page.getByRole("dialog");
    await visit(page, "entities", { search: "fwd-" });
    await page.getByRole("link", { name: "fwd-target" }).click();
    await page.getByRole("link", { name: "Settings" }).click();
    await press(page, "Delete queue…");
    await see(dialog, "fwd-one, fwd-two forward to it.");
    await dialog.getByLabel("to confirm").fill("fwd-target");
    await press(dialog, "Delete queue");
    await see(page, "2 entities");
    assert.equal(await page.getByLabel("Search").inputValue(), "fwd-");
  });
});
