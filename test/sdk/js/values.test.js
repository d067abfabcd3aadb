// Every stored type is received, and every type of JavaScript's is stored as one of them. So any SDK can send to any other.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { admin, collect, connect, openQueue, peekAll, receive, uniqueName } from "./support.js";

const [entities, message] = ["../values/entities.json", "../values/message.json"];
const [topic, subscription] = ["b-odd/Fault--Shop/Order--", "_odd$client$D-"];
const raftbus = (...args) => execFileSync(process.env.RAFTBUS_TEST_BINARY, args, { encoding: "utf8" });
// The SDK hands over the bytes of a binary, a uuid or a decimal as an object with numbered keys.
const bytes = (hex) => ({ ...Buffer.from(hex, "hex") });

it("receives every type", async (t) => {
  const { name, receiver } = await openQueue(t);
  raftbus("send", name, "--jsonl", message);
  for (const [received] of [await peekAll(receiver), await receive(receiver, 1)]) {
    const values = Object.entries(received.applicationProperties).map(([key, value]) => [key, value?.descriptor ? value.value : value]);
    assert.deepEqual(Object.fromEntries(values), {
      null: null, boolean: true, string: "é<😀>", int8: -8, int16: -16, int32: -32, int64: -5000000000,
      uint8: 200, uint16: 60000, uint32: 4000000000, uint64: 5000000000, float32: 1.5, float64: 2.25,
      char: 233, timestamp: 1000000000123, timespan: 12345678, datetimeoffset: 864000000001,
      symbol: "s", uri: "https://example.com/", binary: bytes("ff00"), uuid: bytes("00112233445566778899aabbccddeeff"),
      decimal: bytes("30380000000000000000000000003039"), "dotnet-decimal": bytes("b03e0000000000000000000000000005"),
      "long-decimal": bytes("303c00000000000000007048860ddf79"), decimal32: bytes("32800007"),
    });
  }
});

it("sends every type", async (t) => {
  const { name, sender } = await openQueue(t);
  const applicationProperties = {
    null: null, boolean: true, string: "é<😀>", int32: -32, int64: -5000000000, uint32: 4000000000, uint64: 5000000000, float64: 2.25,
    timestamp: new Date(1000000000123), binary: Buffer.from("ff00", "hex"),
  };
  await sender.sendMessages({ body: "x", applicationProperties });
  const stored = JSON.parse(readFileSync(message, "utf8")).properties;
  assert.deepEqual(JSON.parse(raftbus("peek", name, "--jsonl")).properties, Object.fromEntries(Object.keys(applicationProperties).map((key) => [key, stored[key]])));
});

it("lists and writes back whatever is stored", async (t) => {
  raftbus("apply", entities);
  const queues = (await collect(admin.listQueues())).filter(({ name }) => name.startsWith("b-odd"));
  assert.equal(queues.find(({ name }) => name === "b-odd-markup").userMetadata, " <b>&\"'\t]]>&amp;&#34;é\n😀 ");
  for (const queue of queues) await admin.updateQueue(queue);
  await admin.updateTopic((await collect(admin.listTopics())).find(({ name }) => name === topic.toLowerCase()));
  await admin.updateSubscription((await collect(admin.listSubscriptions(topic)))[0]);
  const rules = await collect(admin.listRules(topic, subscription));
  assert.deepEqual(rules.map(({ name }) => name), ["-every-type-", "_sql_"]);
  for (const rule of rules) await admin.updateRule(topic, subscription, rule);
  assert.equal(raftbus("apply", "--dry-run", entities), "The cluster already matches the file.\n");

  const [overAMQP] = await collect(connect(t).createRuleManager(topic, subscription).listRules());
  assert.equal(overAMQP.filter.applicationProperties.span, "PT1.2345678S");
});

it("answers as Service Bus does", async (t) => {
  assert.deepEqual(await collect(admin.listSubscriptions(uniqueName())), []);
  const forwarder = await admin.createQueue(uniqueName(), { forwardTo: (await openQueue(t)).name, autoDeleteOnIdle: "PT5M" });
  assert.equal(forwarder.autoDeleteOnIdle, "P10675199DT2H48M5.4775807S");
  await assert.rejects(admin.createQueue(uniqueName(), { lockDuration: "PT0S" }), /5 minutes/);
  await assert.rejects(admin.getQueue(`${forwarder.name}/$DeadLetterQueue`), { statusCode: 400 });
});
