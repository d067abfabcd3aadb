import assert from "node:assert/strict";
import { it } from "node:test";
import { connect, control, eventually, openQueue, peekAll, receive } from "./support.js";

it("streams through a leader kill with no error, loss or duplicate", async (t) => {
  const { sender, receiver, name, client } = await openQueue(t, {}, connect(t, await control("follower")));
  await sender.sendMessages({ body: "held" });
  const [held] = await receive(receiver, 1);

  const streaming = client.createReceiver(name);
  const sent = [], completed = [], errors = [];
  streaming.subscribe({
    async processMessage(message) {
      await streaming.completeMessage(message);
      completed.push(message.body);
    },
    async processError({ error }) {
      errors.push(error);
    },
  }, { autoCompleteMessages: false, maxConcurrentCalls: 4 });
  async function sendWhile(condition) {
    while (condition()) {
      await sender.sendMessages({ body: sent.length });
      sent.push(sent.length);
    }
  }

  await sendWhile(() => sent.length < 20);
  let killing = true;
  await Promise.all([control("kill-leader").finally(() => (killing = false)), sendWhile(() => killing)]);
  const total = sent.length + 20;
  await sendWhile(() => sent.length < total);
  await receiver.completeMessage(held);

  await eventually("every message", () => errors.length > 0 || completed.length >= total);
  assert.deepEqual(errors, []);
  assert.deepEqual(completed.sort((a, b) => a - b), sent);
  assert.deepEqual(await peekAll(receiver), []);
});

it("reconnects after its own node dies, and settles what it held", async (t) => {
  const client = connect(t, await control("leader"), { retryOptions: { retryDelayInMs: 500 } });
  const { sender, receiver } = await openQueue(t, { lockDuration: "PT5M" }, client);
  await sender.sendMessages({ body: "before" });
  const [held] = await receive(receiver, 1);
  await control("kill-leader");
  await sender.sendMessages({ body: "after" });
  await receiver.completeMessage(held);
  const [after] = await receive(receiver, 1);
  assert.equal(after.body, "after");
  await receiver.completeMessage(after);
  assert.deepEqual(await peekAll(receiver), []);
});
