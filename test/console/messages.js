// What the tests of the pages about messages share.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { eventually, press, signIn } from "./fixture.js";
import { cluster, open } from "./suite.js";

/** Follows a link to a page, and signs in on the way. */
export async function openAt(t, name, query, options) {
  const page = await open(t, options);
  await page.goto(`${page.url()}#/${name}?${new URLSearchParams(query)}`);
  await signIn(page, cluster.key);
  return page;
}

export const openTab = (t, path, tab, options) => openAt(t, "entity", { path, tab }, options);

export const peek = async (path) => (await cluster.api("GET", "messages", { path, top: 1000 })).messages;

/** Locks the oldest messages of a queue and returns their tokens. */
export async function lock(path, most) {
  const tokens = [];
  while (tokens.length < most) tokens.push(...(await cluster.api("POST", "receive", { path }, { most: most - tokens.length, waitMilliseconds: 20_000 })).lockTokens);
  return tokens;
}

export const complete = async (path, most) => cluster.api("POST", "settle", { path }, { lockTokens: await lock(path, most) });

export const rows = (page) => page.locator(".browser tbody tr");
export const reader = (page) => page.locator(".reader");

/** Waits until the list has exactly the messages with these numbers. */
export const lists = (page, numbers) => eventually(async () => assert.deepEqual((await rows(page).locator("a").allTextContents()).map(Number), numbers));

export const choose = (page, number) => rows(page).getByRole("link", { name: String(number), exact: true }).click();

/** Waits until the reader shows this next to a name. */
export const fact = (page, name, value) =>
  eventually(async () => assert.equal(await reader(page).locator(`dt:text-is("${name}") + dd`).textContent(), value));

export async function downloaded(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  return readFile(await file.path());
}

/** Waits until a button can be pressed, and gives it what a double click that began elsewhere ends with. */
export async function secondClick(scope, name) {
  const target = scope.getByRole("button", { name, exact: true });
  await target.click({ trial: true });
  await target.hover();
  await target.page().mouse.down({ clickCount: 2 });
  await target.page().mouse.up({ clickCount: 2 });
}

export function amqpString(text) {
  const header = Buffer.from([0x00, 0x53, 0x77, 0xb1, 0, 0, 0, 0]);
  header.writeUInt32BE(Buffer.byteLength(text), 4);
  return Buffer.concat([header, Buffer.from(text)]).toString("base64");
}
