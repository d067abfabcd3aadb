// Fills a cluster with a made-up shop's messages and saves a picture of every page, in both themes.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { newPage, press, rootRule, signIn, startBrowser, startCluster, times, visit } from "./fixture.js";

const rule = (Name, SqlExpression) => ({ Name, Properties: { FilterType: "Sql", SqlFilter: { SqlExpression } } });
const cluster = await startCluster({
  Queues: [{ Name: "orders" }, { Name: "payments" }, { Name: "emails" }, { Name: "invoices" }, { Name: "shipments", Properties: { RequiresSession: true } }],
  Topics: [{ Name: "events", Subscriptions: [{ Name: "audit" }, { Name: "large-eu", Rules: [rule("large", "region = 'eu' AND total > 100")] }] }],
});
const order = (i, properties) => ({
  messageId: `order-${48210 + i}`, subject: "OrderPlaced", contentType: "application/json",
  properties: { region: i % 3 ? "eu" : "us", total: 40 + ((i * 37) % 200), ...properties },
  body: JSON.stringify({ order: 48210 + i, currency: "EUR", express: i % 2 === 0, lines: [{ sku: "KB-204", quantity: 2, price: 59.5 }] }),
});
for (const [count, DeadLetterReason, DeadLetterErrorDescription] of [
  [1840, "SchemaMismatch", "The field 'currency' is not known."],
  [212, "MaxDeliveryCountExceeded", "Message could not be consumed after 10 delivery attempts."],
  [9, "TTLExpiredException", "The message expired and was dead lettered."],
]) await cluster.placeDead("orders", times(count, (i) => order(i, { DeadLetterReason, DeadLetterErrorDescription })));
await cluster.send("orders", times(1260, order));
await cluster.send("events", times(340, order));
await cluster.send("emails", times(57, order));
await cluster.send("shipments", times(40, (i) => ({ ...order(i), sessionId: `warehouse-${i % 7}` })));

const connectionString = `Endpoint=sb://${cluster.nodes[0].address};SharedAccessKeyName=${rootRule};SharedAccessKey=${cluster.key};UseDevelopmentEmulator=true`;
const load = spawn(process.env.RAFTBUS_TEST_BINARY, ["bench", "--address", "payments", "--rate", "300", "--duration", "5m", "--senders", "2", "--receivers", "2"],
  { env: { RAFTBUS_CONNECTION_STRING: connectionString }, stdio: "ignore" });
const browser = await startBrowser();
try {
  const page = await newPage(browser, { viewport: { width: 1280, height: 900 } });
  async function shoot(name, wait = 1500) {
    await sleep(wait);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(process.argv[2], `${name}-${colorScheme}.png`) });
    }
  }
  await page.goto(`http://${cluster.nodes[0].address}/`);
  await shoot("sign-in");
  await signIn(page, cluster.key);
  await shoot("overview", 27_000);
  for (const name of ["connections", "filter", "entities"]) await visit(page, name).then(() => shoot(name));
  await press(page, "New queue").then(() => shoot("create"));
  for (const [path, tab] of [
    ["payments", "activity"], ["events", "subscriptions"], ["events/Subscriptions/large-eu", "rules"], ["shipments", "sessions"],
    ["orders", "settings"], ["orders", "messages"], ["orders", "dead-letters"],
  ]) await visit(page, "entity", { path, tab }).then(() => shoot(tab, tab === "activity" ? 8000 : 1500));
  await press(page, "Redrive all…").then(() => shoot("redrive"));
  await press(page, "Cancel");
  await press(page, "Purge all…").then(() => shoot("purge"));
  await press(page, "Cancel");
  await press(page, "Send a message").then(() => shoot("send"));
} finally {
  load.kill("SIGKILL");
  await Promise.all([browser.close(), cluster.stop()]);
}
