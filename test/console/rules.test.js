// Editing rules, and trying them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { press, visit } from "./fixture.js";
import { setProperty } from "./properties.js";
import { cluster, counts, create, see, signedIn, together } from "./suite.js";

async function openRules(t, topic, rules) {
  const path = `${topic}/Subscriptions/s`;
  await create(topic, "topic");
  await cluster.api("POST", "entity", { path }, { kind: "subscription", rules });
  const page = await signedIn(t);
  await visit(page, "entity", { path, tab: "rules" });
  return { page, path, dialog: page.getByRole("dialog") };
}

together("rules", () => {
  test("an edit of a rule keeps a colleague's change, or asks before it replaces it", async (t) => {
    const { page, path, dialog } = await openRules(t, "edited", [{ name: "r", sql: "total > 1" }]);
    const put = (rule) => cluster.api("PUT", "rule", { path }, { name: "r", ...rule });
    const stored = () => cluster.api("GET", "rule", { path, name: "r" }).then(({ sql, action }) => [sql, action]);
    await press(page, "Edit");
    await put({ sql: "total > 2" });
    await dialog.getByLabel("Action").fill("SET a = 1");
    await press(dialog, "Save");
    await dialog.waitFor({ state: "detached" });
    assert.deepEqual(await stored(), ["total > 2", "SET a = 1"]);

    await press(page, "Edit");
    await put({ sql: "total > 3", action: "SET a = 1" });
    await dialog.getByLabel("SQL filter").fill("total > 9");
    await press(dialog, "Save");
    await see(dialog, "The filter is now total > 3");
    await dialog.getByLabel("Save mine").check();
    // This change slips in after the console has read the rule, so only the node can notice it.
    await page.route("**/rule?*etag=*", (route) => put({ sql: "total > 3", action: "SET a = 2" }).then(() => route.continue()), { times: 1 });
    await press(dialog, "Save");
    await see(dialog, "was changed by another request");
    await press(dialog, "Save");
    await see(dialog, "Nothing was saved");
    await dialog.getByLabel("Save mine").check();
    await press(dialog, "Save");
    await dialog.waitFor({ state: "detached" });
    assert.deepEqual(await stored(), ["total > 9", "SET a = 2"]);
  });

  test("creates and changes a correlation filter, and warns of $Default beside it", async (t) => {
    const { page, path, dialog } = await openRules(t, "correlated");
    await press(page, "New rule");
    await see(dialog, "$Default takes every message");
    await dialog.getByLabel("Name", { exact: true }).fill("eu");
    await dialog.getByLabel("Kind of filter").selectOption("correlation");
    await dialog.getByLabel("Subject").fill("order");
    await press(dialog, "Add a property");
    await dialog.getByLabel("Property name").fill("shop");
    await setProperty(dialog, "int32", "42");
    await press(dialog, "Save");
    await see(page, "whatever the other rules say");
    await press(page.getByRole("row", { name: "$Default" }), "Delete…");
    await press(dialog, "Delete");
    await page.getByText("whatever the other rules say").waitFor({ state: "detached" });

    await press(page, "Edit");
    await dialog.getByLabel("Subject").fill("");
    await dialog.getByLabel("Reply to", { exact: true }).fill("desk");
    await press(dialog, "Save");
    await see(page, 'sys.ReplyTo = "desk", shop = 42');
    const { correlation } = await cluster.api("GET", "rule", { path, name: "eu" });
    assert.deepEqual(correlation, { fields: { ReplyTo: "desk" }, properties: { shop: { type: "int32", value: "42" } } });
    await cluster.send("correlated", [42, "42"].map((shop) => ({ replyTo: "desk", properties: { shop } })));
    assert.equal((await counts(path)).ready, 1);
    await press(page, "Delete…");
    await see(dialog, "the subscription will receive nothing");
  });

  test("a trial has every field, names the part at fault, and clears when anything changes", async (t) => {
    const page = await signedIn(t);
    const [filter, action, verdict] = [page.getByLabel("SQL filter"), page.getByLabel("Action"), page.locator("form [role=status]")];
    const sample = page.getByRole("group", { name: "Sample message" });
    async function tryOut(sql, statements, expected) {
      await filter.fill(sql);
      await action.fill(statements);
      assert.equal(await verdict.textContent() + await page.getByRole("alert").count(), "0");
      await press(page, "Try");
      await see(page, expected);
    }
    await visit(page, "filter");
    await sample.getByText("More fields").click();
    for (const [label, value] of [["Content type", "a"], ["To", "b"], ["Reply to", "c"]]) await sample.getByLabel(label, { exact: true }).fill(value);
    await tryOut("\n\nregion = = 1", "", 'The filter is not valid in line 3, column 10, at "="');
    await tryOut("1 = 1", "SET", "The action is not valid in line 1, column 4, where it ends");
    await tryOut("region > 1", "", "The filter fails on this message");
    await tryOut("1 = 1", "SET total = total / 0", "The action fails on this message");
    await tryOut("sys.ContentType = 'a' AND sys.To = 'b' AND sys.ReplyTo = 'c'", "SET sys.ContentType = 'text/csv'", "The message matches.");
    await see(verdict, "text/csv");
    await sample.getByLabel("To", { exact: true }).fill("other");
    assert.equal(await verdict.textContent(), "");
  });
});
