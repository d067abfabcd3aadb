// What all pages have in common: the address, dialogs, and saying when a view is out of date.
import assert from "node:assert/strict";
import { test } from "node:test";
import { press, times, visit } from "./fixture.js";
import { create, inView, phone, see, signedIn, together } from "./suite.js";

together("every page", () => {
  test("the address holds the search and the page, through Back and a reload", async (t) => {
    await Promise.all(times(51, (i) => create(`paged-${100 + i}`)));
    const page = await signedIn(t, { scheme: "https" });
    await visit(page, "entities");
    await page.getByLabel("Search").fill("paged-");
    await see(page, "1–50 of 51");
    const next = page.getByRole("button", { name: "Next" });
    await next.press("Enter");
    await see(page, "51–51 of 51");
    assert.ok(await next.isDisabled());
    assert.ok(await next.evaluate((element) => element === document.activeElement));
    await page.getByRole("link", { name: "paged-150" }).click();
    await see(page, "Since it was created");
    await page.goBack();
    await see(page, "51–51 of 51");
    await page.reload();
    await see(page, "51–51 of 51");
    await page.goBack();
    await see(page, "1–50 of 51");
    assert.equal(await page.getByLabel("Search").inputValue(), "paged-");
  });

  test("on a phone a dialog keeps typed text on Escape, and shows its errors in view", async (t) => {
    const page = await signedIn(t, { viewport: phone });
    const dialog = page.getByRole("dialog");
    const name = dialog.getByLabel("Name", { exact: true });
    await visit(page, "entities");
    await press(page, "New queue");
    await page.keyboard.press("Escape");
    await dialog.waitFor({ state: "detached" });
    await press(page, "New queue");
    await name.fill("bad name");
    for (let i = 0; i < 3; i++) await page.keyboard.press("Escape");
    assert.equal(await name.inputValue(), "bad name");
    await name.press("Enter");
    await inView(dialog.getByRole("alert"));

    const folded = dialog.getByLabel("Auto delete on idle");
    await dialog.getByText("More settings").click();
    await folded.fill("");
    await dialog.getByText("More settings").click();
    await press(dialog, "Create");
    await folded.waitFor();
    await inView(folded);
  });
});
