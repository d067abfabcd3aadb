import assert from "node:assert/strict";
import { it } from "node:test";
import { admin, bodies, collect, connect, openQueue, receive, uniqueName } from "./support.js";

it("administers a queue", async (t) => {
  const authorizationRules = [{ claimType: "SharedAccessKey", keyName: "app", accessRights: ["Send"], primaryKey: "a".repeat(43) + "=", secondaryKey: "b".repeat(43) + "=" }];
  const { name, sender, receiver } = await openQueue(t, { lockDuration: "PT45S", userMetadata: "<a> & b", authorizationRules });
  await assert.rejects(admin.createQueue(name), { code: "MessageEntityAlreadyExistsError" });
  await sender.sendMessages([{ body: 1 }, { body: 2 }, { body: 3 }]);
  await sender.scheduleMessages({ body: 4 }, new Date(Date.now() + 3_600_000));
  await receiver.deadLetterMessage((await receive(receiver, 1))[0]);

  await admin.updateQueue({ ...(await admin.getQueue(name)), maxDeliveryCount: 4 });
  const queue = await admin.getQueue(name);
  assert.deepEqual([queue.maxDeliveryCount, queue.lockDuration, queue.userMetadata], [4, "PT45S", "<a> & b"]);
  assert.deepEqual(queue.authorizationRules.map((rule) => [rule.keyName, rule.accessRights]), [["app", ["Send"]]]);
  const counts = await admin.getQueueRuntimeProperties(name);
  assert.deepEqual([counts.activeMessageCount, counts.deadLetterMessageCount, counts.scheduledMessageCount, counts.totalMessageCount], [2, 1, 1, 4]);

  await admin.deleteQueue(name);
  assert.equal(await admin.queueExists(name), false);
  await assert.rejects(admin.deleteQueue(name), { code: "MessageEntityNotFoundError" });
});

it("administers a topic, a subscription and a rule", async (t) => {
  const { name } = await admin.createTopic(uniqueName());
  await admin.updateTopic({ ...(await admin.getTopic(name)), defaultMessageTimeToLive: "P2D" });
  assert.equal((await admin.getTopic(name)).defaultMessageTimeToLive, "P2D");
  await admin.createSubscription(name, "s");
  await admin.updateSubscription({ ...(await admin.getSubscription(name, "s")), maxDeliveryCount: 3 });
  assert.equal((await admin.getSubscription(name, "s")).maxDeliveryCount, 3);

  await admin.deleteRule(name, "s", "$Default");
  const rule = await admin.createRule(name, "s", "r", { sqlExpression: "n = 1" });
  const filter = { correlationId: "c", applicationProperties: { text: "a", number: 2.5, flag: true, when: new Date(1e12) } };
  await admin.updateRule(name, "s", { ...rule, filter });
  assert.deepEqual((await admin.getRule(name, "s", "r")).filter.applicationProperties, filter.applicationProperties);
  await admin.updateRule(name, "s", { ...rule, filter: { sqlExpression: "n = 2" } });
  await assert.rejects(admin.createRule(name, "s", "bad", { sqlExpression: "n ==" }), { statusCode: 400 });

  await connect(t).createSender(name).sendMessages([1, 2, 2].map((n) => ({ body: n, applicationProperties: { n } })));
  assert.equal((await admin.getSubscriptionRuntimeProperties(name, "s")).activeMessageCount, 2);
  assert.equal((await admin.getTopicRuntimeProperties(name)).subscriptionCount, 1);

  await admin.deleteSubscription(name, "s");
  assert.equal(await admin.subscriptionExists(name, "s"), false);
  await admin.deleteTopic(name);
  assert.equal(await admin.topicExists(name), false);
});

it("forwards messages and dead letters", async (t) => {
  const graveyard = await openQueue(t);
  const inbox = await openQueue(t, { forwardDeadLetteredMessagesTo: graveyard.name }, connect(t), "Inbox-");
  const { name } = await admin.createTopic(uniqueName());
  const subscription = await admin.createSubscription(name, "s", { forwardTo: inbox.name });
  assert.ok(subscription.forwardTo.endsWith(inbox.name));
  await inbox.client.createSender(name).sendMessages({ body: "x" });
  await inbox.receiver.deadLetterMessage((await receive(inbox.receiver, 1))[0]);
  const dead = await receive(graveyard.receiver, 1);
  assert.deepEqual([bodies(dead), dead[0].deadLetterSource], [["x"], inbox.name.toLowerCase()]);
});

it("lists past one page", async () => {
  const prefix = uniqueName();
  const numbered = (stem) => Array.from({ length: 105 }, (_, i) => `${stem}-${100 + i}`);
  const [topic] = numbered(`${prefix}-t`);
  const [subscription] = numbered("s");
  for (const [stem, create, list] of [
    [`${prefix}-q`, (name) => admin.createQueue(name), () => admin.listQueues()],
    [`${prefix}-t`, (name) => admin.createTopic(name), () => admin.listTopics()],
    ["s", (name) => admin.createSubscription(topic, name), () => admin.listSubscriptions(topic)],
    ["r", (name) => admin.createRule(topic, subscription, name, { subject: name }), () => admin.listRules(topic, subscription)],
  ]) {
    await Promise.all(numbered(stem).map(create));
    const pages = await collect(list().byPage());
    assert.ok(pages.length > 1);
    const names = pages.flat().map((item) => item.name ?? item.subscriptionName);
    assert.deepEqual(names.filter((name) => name.startsWith(stem)), numbered(stem));
  }
});
