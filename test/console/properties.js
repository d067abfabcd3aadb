// Fills in the rows of a message's application properties.
import { press } from "./fixture.js";

export async function setProperty(row, type, value) {
  await row.getByLabel("Property type").selectOption(type);
  await row.getByLabel("Property value").fill(value);
}

/** Returns the new row. */
export async function addProperty(scope, name, type, value) {
  const editor = scope.getByRole("group", { name: "Application properties" });
  await press(editor, "Add a property");
  const row = editor.locator(".property").nth((await editor.locator(".property").count()) - 1);
  await row.getByLabel("Property name").fill(name);
  await setProperty(row, type, value);
  return row;
}
