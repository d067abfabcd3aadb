import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";
import WebSocket from "ws";
import {
  admin, bodies, collect, connect, eventually, key, manual, noRetries, openQueue, peekAll, plain, receive, secure, uniqueName,
} from "./support.js";

const sideBySide = { concurrency: 4 };

describe("queues", sideBySide, () => {
  it("returns a message as it was sent, and completes it", async (t) => {
    const { sender, receiver } = await openQueue(t);
    const sent = {
      body: { order: 7, note: "größe ✓" }, messageId: "m-1", correlationId: "c-1", subject: "created", to: "billing",
      replyTo: "answers", contentType: "application/json", timeToLive: 3_600_000,
      applicationProperties: { text: "a", whole: 42, negative: -7, large: 2 ** 40, fraction: 2.5, flag: true, nothing: null },
    };
    await sender.sendMessages(sent);
    const [message] = await receive(receiver, 1);
    for (const [field, value] of Object.entries(sent)) assert.deepEqual(message[field], value, field);
    assert.equal(message.sequenceNumber.toNumber(), 1);
    assert.equal(message.deliveryCount, 0);
    assert.equal(message.state, "active");
    assert.equal(message.expiresAtUtc - message.enqueuedTimeUtc, sent.timeToLive);
    assert.ok(message.lockedUntilUtc > message.enqueuedTimeUtc);
    await receiver.completeMessage(message);
    assert.deepEqual(await peekAll(receiver), []);
  });

  it("splits a batch into messages, in order", async (t) => {
    const { sender, receiver } = await openQueue(t);
    const batch = await sender.createMessageBatch();
    const sent = Array.from({ length: 50 }, (_, i) => i);
    for (const body of sent) assert.ok(batch.tryAddMessage({ body }));
    await sender.sendMessages(batch);
    const messages = await receive(receiver, sent.length);
    assert.deepEqual(bodies(messages), sent);
    assert.equal(new Set(messages.map((message) => message.messageId)).size, sent.length);
  });

  it("carries a message of many frames", async (t) => {
    const { sender, receiver } = await openQueue(t, { maxMessageSizeInKilobytes: 4096 });
    const body = Buffer.alloc(3 << 20, "raftbus");
    await sender.sendMessages({ body });
    assert.ok(body.equals((await receive(receiver, 1))[0].body));
  });

  it("counts an abandon, and dead-letters at the limit", async (t) => {
    const { name, client, sender, receiver } = await openQueue(t, { maxDeliveryCount: 2 });
    await sender.sendMessages({ body: "poison" });
    await receiver.abandonMessage((await receive(receiver, 1))[0], { attempt: 1 });
    const [again] = await receive(receiver, 1);
    assert.equal(again.deliveryCount, 1);
    assert.equal(again.applicationProperties.attempt, 1);
    await receiver.abandonMessage(again);
    const [dead] = await receive(client.createReceiver(name, { subQueueType: "deadLetter" }), 1);
    assert.equal(dead.deadLetterReason, "MaxDeliveryCountExceeded");
  });

  it("dead-letters with a reason", async (t) => {
    const { name, client, sender, receiver } = await openQueue(t);
    await sender.sendMessages({ body: "bad" });
    await receiver.deadLetterMessage((await receive(receiver, 1))[0], { deadLetterReason: "why", deadLetterErrorDescription: "how", by: "js" });
    const deadLetters = client.createReceiver(name, { subQueueType: "deadLetter" });
    const [dead] = await receive(deadLetters, 1);
    assert.deepEqual([dead.body, dead.deadLetterReason, dead.deadLetterErrorDescription, dead.applicationProperties.by], ["bad", "why", "how", "js"]);
    await deadLetters.completeMessage(dead);
    assert.equal((await admin.getQueueRuntimeProperties(name)).totalMessageCount, 0);
  });

  it("renews a lock", async (t) => {
    const { sender, receiver } = await openQueue(t);
    await sender.sendMessages({ body: "slow" });
    const [message] = await receive(receiver, 1);
    const first = message.lockedUntilUtc;
    await eventually("a later expiry", async () => (await receiver.renewMessageLock(message)) > first);
    await receiver.completeMessage(message);
  });

  it("peeks without locking, and receives and deletes", async (t) => {
    const { name, client, sender, receiver } = await openQueue(t);
    await sender.sendMessages([{ body: "a" }, { body: "b" }, { body: "c" }]);
    assert.deepEqual(bodies(await receiver.peekMessages(2)), ["a", "b"]);
    assert.deepEqual(bodies(await receiver.peekMessages(2)), ["c"]);
    assert.deepEqual(await receiver.peekMessages(2), []);
    assert.deepEqual(bodies(await receive(client.createReceiver(name, { receiveMode: "receiveAndDelete" }), 3)), ["a", "b", "c"]);
    assert.deepEqual(await peekAll(receiver), []);
  });

  it("takes back unused credit", async (t) => {
    const { name, client, sender, receiver } = await openQueue(t);
    assert.deepEqual(await receiver.receiveMessages(10, { maxWaitTimeInMs: 100 }), []);
    await sender.sendMessages({ body: "late" });
    const [message] = await receive(client.createReceiver(name), 1);
    assert.equal(message.deliveryCount, 0);
  });

  it("schedules and cancels", async (t) => {
    const { sender, receiver } = await openQueue(t);
    const numbers = await sender.scheduleMessages([{ body: "never" }, { body: "nor this" }], new Date(Date.now() + 3_600_000));
    const waiting = await peekAll(receiver);
    assert.deepEqual(waiting.map((message) => [message.state, `${message.sequenceNumber}`]), numbers.map((number) => ["scheduled", `${number}`]));
    await sender.cancelScheduledMessages(numbers);
    const due = new Date(Date.now() + 500);
    await sender.scheduleMessages({ body: "soon" }, due);
    const [message] = await receive(receiver, 1);
    assert.ok(message.enqueuedTimeUtc >= due);
    assert.deepEqual(bodies(await peekAll(receiver)), ["soon"]);
  });

  it("defers", async (t) => {
    const { sender, receiver } = await openQueue(t);
    await sender.sendMessages([{ body: "later" }, { body: "now" }]);
    const [first] = await receive(receiver, 1);
    await receiver.deferMessage(first, { waitingFor: "payment" });
    assert.deepEqual(bodies(await receive(receiver, 1)), ["now"]);
    const [deferred] = await receiver.receiveDeferredMessages(first.sequenceNumber);
    assert.deepEqual([deferred.body, deferred.state, deferred.applicationProperties.waitingFor], ["later", "deferred", "payment"]);
    await receiver.completeMessage(deferred);
    await assert.rejects(receiver.receiveDeferredMessages(first.sequenceNumber), { code: "MessageNotFound" });
  });

  it("drops duplicates", async (t) => {
    const { sender, receiver } = await openQueue(t, { requiresDuplicateDetection: true });
    await sender.sendMessages({ messageId: "1", body: "first" });
    await sender.sendMessages([{ messageId: "1", body: "repeat" }, { messageId: "2", body: "second" }]);
    assert.deepEqual(bodies(await peekAll(receiver)), ["first", "second"]);
  });
});

describe("topics", sideBySide, () => {
  it("gives each subscription what its rules match", async (t) => {
    const client = connect(t);
    const { name } = await admin.createTopic(uniqueName());
    await admin.createSubscription(name, "all");
    await admin.createSubscription(name, "large", {
      defaultRuleOptions: { name: "large", filter: { sqlExpression: "amount > @least", sqlParameters: { "@least": 100 } }, action: { sqlExpression: "SET review = TRUE" } },
    });
    await admin.createSubscription(name, "red", { defaultRuleOptions: { name: "red", filter: { subject: "paint", applicationProperties: { color: "red", amount: 5 } } } });
    await client.createSender(name).sendMessages([
      { body: "a", subject: "paint", applicationProperties: { amount: 5, color: "red" } },
      { body: "b", subject: "paint", applicationProperties: { amount: 500, color: "blue" } },
    ]);
    assert.deepEqual(bodies(await receive(client.createReceiver(name, "all"), 2)), ["a", "b"]);
    assert.deepEqual(bodies(await peekAll(client.createReceiver(name, "red"))), ["a"]);
    const large = await peekAll(client.createReceiver(name, "large"));
    assert.deepEqual(large.map((message) => [message.body, message.applicationProperties.review]), [["b", true]]);
  });

  it("manages rules over AMQP", async (t) => {
    const client = connect(t);
    const { name } = await admin.createTopic(uniqueName());
    await admin.createSubscription(name, "s");
    const rules = client.createRuleManager(name, "s");
    assert.deepEqual((await collect(rules.listRules())).map((rule) => rule.name), ["$Default"]);
    await rules.deleteRule("$Default");
    await rules.createRule("by-id", { correlationId: "c", applicationProperties: { kind: "x" } });
    await rules.createRule("by-sql", { sqlExpression: "n = 1" }, { sqlExpression: "SET n = 2" });
    const [byId, bySql] = await collect(rules.listRules());
    assert.deepEqual([byId.name, byId.filter.correlationId, byId.filter.applicationProperties], ["by-id", "c", { kind: "x" }]);
    assert.deepEqual([bySql.filter.sqlExpression, bySql.action.sqlExpression], ["n = 1", "SET n = 2"]);
    await assert.rejects(rules.createRule("by-sql", { sqlExpression: "n = 3" }), { code: "MessagingEntityAlreadyExists" });
    await client.createSender(name).sendMessages([{ body: "no" }, { body: "yes", applicationProperties: { n: 1 } }]);
    assert.deepEqual(bodies(await peekAll(client.createReceiver(name, "s"))), ["yes"]);
  });
});

describe("sessions", sideBySide, () => {
  it("gives a named session to one holder, with its state", async (t) => {
    const { name, client, sender } = await openQueue(t, { requiresSession: true });
    for (const [sessionId, body] of [["a", 1], ["b", 2], ["a", 3]]) await sender.sendMessages({ sessionId, body });
    const holder = await client.acceptSession(name, "a", manual);
    await assert.rejects(connect(t).acceptSession(name, "a"), { code: "SessionCannotBeLocked" });
    assert.deepEqual(bodies(await holder.peekMessages(10)), [1, 3]);
    const messages = await receive(holder, 2);
    assert.deepEqual(bodies(messages), [1, 3]);
    for (const message of messages) await holder.completeMessage(message);
    assert.equal(await holder.getSessionState(), null);
    await holder.setSessionState({ step: 3 });
    const first = holder.sessionLockedUntilUtc;
    await eventually("a later expiry", async () => (await holder.renewSessionLock()) > first);
    await holder.close();
    assert.deepEqual(await (await client.acceptSession(name, "a")).getSessionState(), { step: 3 });
    assert.deepEqual((await collect(client.listMessageSessions(name))).sort(), ["a", "b"]);
  });

  it("waits for the next session", async (t) => {
    const { name, client, sender } = await openQueue(t, { requiresSession: true });
    const [holder] = await Promise.all([client.acceptNextSession(name), sender.sendMessages({ sessionId: "s", body: "x" })]);
    assert.equal(holder.sessionId, "s");
    assert.deepEqual(bodies(await receive(holder, 1)), ["x"]);
  });
});

describe("errors", sideBySide, () => {
  it("refuses a wrong key", async (t) => {
    const wrong = plain.replace(key, "wrong");
    await assert.rejects(connect(t, wrong).createSender("orders").sendMessages({ body: 1 }), { code: "UnauthorizedAccess" });
    await assert.rejects(new ServiceBusAdministrationClient(wrong).getQueue("orders"), { code: "UnauthorizedRequestError" });
  });

  it("refuses an unknown issuer's token, and names the remedy", async (t) => {
    const credential = { getToken: async () => ({ token: "eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJzdHViIn0.stub", expiresOnTimestamp: Date.now() + 3_600_000 }) };
    const client = new ServiceBusClient("localhost", credential, noRetries);
    t.after(() => client.close());
    await assert.rejects(client.createSender("orders").sendMessages({ body: 1 }), { code: "UnauthorizedAccess", message: /raftbus issuer create/ });
    await assert.rejects(new ServiceBusAdministrationClient("localhost", credential).getQueue("orders"), { statusCode: 401, message: /raftbus issuer create/ });
  });

  it("reports a missing queue", async (t) => {
    const client = connect(t);
    await assert.rejects(client.createSender("missing").sendMessages({ body: 1 }), { code: "MessagingEntityNotFound" });
    await assert.rejects(client.createReceiver("missing").receiveMessages(1), { code: "MessagingEntityNotFound" });
  });

  it("reports a lost lock", async (t) => {
    const { name, client, sender, receiver } = await openQueue(t, { lockDuration: "PT1S" });
    await sender.sendMessages({ body: "slow" });
    const [stale] = await receive(receiver, 1);
    await receive(client.createReceiver(name, { receiveMode: "receiveAndDelete" }), 1);
    await assert.rejects(receiver.renewMessageLock(stale), { code: "MessageLockLost" });
    await assert.rejects(receiver.completeMessage(stale), { code: "MessageLockLost" });
  });

  it("reports a lost session lock", async (t) => {
    const { name, client, sender } = await openQueue(t, { requiresSession: true, lockDuration: "PT1S" });
    const stale = await client.acceptSession(name, "s", manual);
    await sender.sendMessages({ sessionId: "s", body: "x" });
    await client.acceptNextSession(name, manual);
    await assert.rejects(stale.renewSessionLock(), { code: "SessionLockLost" });
  });

  it("refuses an oversized message", async (t) => {
    const { sender, receiver } = await openQueue(t);
    await assert.rejects(sender.sendMessages({ body: Buffer.alloc(2 << 20) }), { code: "MessageSizeExceeded" });
    await sender.sendMessages({ body: "small" });
    assert.deepEqual(bodies(await peekAll(receiver)), ["small"]);
  });
});

describe("transports", sideBySide, () => {
  for (const [title, options] of [["TLS", {}], ["WebSockets", { webSocketOptions: { webSocket: WebSocket } }]]) {
    it(`works over ${title}`, async (t) => {
      const { sender, receiver } = await openQueue(t, {}, connect(t, secure, options));
      await sender.sendMessages({ body: title });
      const [message] = await receive(receiver, 1);
      assert.equal(message.body, title);
      await receiver.completeMessage(message);
    });
  }

  it("administers over TLS", async () => {
    assert.equal((await new ServiceBusAdministrationClient(secure).getNamespaceProperties()).messagingSku, "Premium");
  });
});
