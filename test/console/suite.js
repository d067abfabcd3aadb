// What every test file shares: one cluster and one browser. Each test uses entities of its own.
import assert from "node:assert/strict";
import { after, describe } from "node:test";
import { eventually, newPage, signIn, startBrowser, startCluster } from "./fixture.js";

export const [cluster, browser] = await Promise.all([startCluster(), startBrowser()]);
after(() => Promise.all([cluster.stop(), browser.close()]));

/** Tests mostly wait for a page to refresh, so a few of those that leave the nodes alone run at once. */
export const together = (name, tests) => describe(name, { concurrency: 3 }, tests);

export const phone = { width: 375, height: 667 };

/**
 * Opens the console, and fails the test on a script error, a breach of the policy, or a request that leaves the node or carries the key.
 * Other options, such as viewport and timezoneId, go to the browser.
 */
export async function open(t, { on = cluster, node = on.nodes[0], scheme = "http", host = "127.0.0.1", ...options } = {}) {
  const origin = `${scheme}://${host}:${node.address.split(":")[1]}`;
  const page = await newPage(browser, { ignoreHTTPSErrors: true, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a script said ${dialog.message()}`));
  page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load resource") && faults.push(line.text()));
  page.on("request", (request) => {
    const all = decodeURIComponent(request.url()) + JSON.stringify(request.headers()) + request.postData();
    if (!request.url().replace(/^blob:/, "").startsWith(`${origin}/`) || all.includes(on.key)) faults.push(`requested ${request.url()}`);
  });
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${origin}/`);
  return page;
}

export async function signedIn(t, options) {
  const page = await open(t, options);
  await signIn(page, (options?.on ?? cluster).key);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  return page;
}

export const create = (path, kind = "queue", settings = {}) => cluster.api("POST", "entity", { path }, { kind, settings });
export const counts = async (path) => (await cluster.api("GET", "entity", { path })).counts;
export const see = (scope, text) => scope.getByText(text).first().waitFor();

/** Waits until all of an element lies within the window. */
export const inView = (locator) => eventually(async () => {
  const [{ x, y, width, height }, window] = [await locator.boundingBox(), locator.page().viewportSize()];
  assert.ok(x >= 0 && y >= 0 && x + width <= window.width + 1 && y + height <= window.height + 1, `out of view at ${x}, ${y}`);
});

/** Kills the leader, and starts it again when the test ends. The page should be open on a follower. */
export async function killLeader(t) {
  const leader = await cluster.leader();
  t.after(() => cluster.restart(leader));
  leader.process.kill("SIGKILL");
  return leader;
}
