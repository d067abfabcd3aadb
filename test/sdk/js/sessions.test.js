import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { bodies, manual, openQueue, peekAll, receive } from "./support.js";

describe("what Service Bus answers", { concurrency: true }, () => {
  it("has one session for every spelling of its id", async (t) => {
    const { name, client, sender } = await openQueue(t, { requiresSession: true });
    await sender.sendMessages([{ sessionId: "Cart-A", body: 1 }]);
    await sender.sendMessages({ sessionId: "CART-A", body: 2 });
    await sender.scheduleMessages({ sessionId: "cart-A", body: 3 }, new Date(Date.now() + 3_600_000));
    const holder = await client.acceptSession(name, "cart-a", manual);
    await holder.setSessionState("kept");
    const [first, second] = await receive(holder, 2);
    assert.deepEqual([first.partitionKey, second.sessionId, first.lockedUntilUtc.getUTCFullYear()], ["Cart-A", "CART-A", 9999]);
    await holder.completeMessage(first);
    await holder.deferMessage(second);
    assert.deepEqual(bodies(await peekAll(holder)), [2, 3]);
    const [fetched] = await holder.receiveDeferredMessages(second.sequenceNumber);
    await holder.completeMessage(fetched);
    await assert.rejects(holder.completeMessage(fetched), { code: "MessageLockLost" });
    assert.equal(await holder.getSessionState(), "kept");
  });

  it("merges property names, and refuses a late cancellation", async (t) => {
    const { sender, receiver } = await openQueue(t);
    const numbers = await sender.scheduleMessages({ body: 1, applicationProperties: { Key: 1, key: 2 } }, new Date(Date.now() + 200));
    assert.deepEqual((await receive(receiver, 1))[0].applicationProperties, { Key: 2 });
    await assert.rejects(sender.cancelScheduledMessages(numbers), { code: "MessageNotFound" });
    assert.equal((await sender.createMessageBatch()).maxSizeInBytes, 1 << 20);
  });

  it("returns first-acquirer, and an expiry with no time to live", async (t) => {
    const { sender, receiver } = await openQueue(t);
    const absoluteExpiryTime = Date.now() + 3_600_000;
    await sender.sendMessages({ body: 1, bodyType: "data", header: { firstAcquirer: true }, properties: { absoluteExpiryTime } });
    const { header, properties } = (await receive(receiver, 1))[0]._rawAmqpMessage;
    assert.deepEqual([header.firstAcquirer, properties.absoluteExpiryTime], [true, absoluteExpiryTime]);
  });
});
