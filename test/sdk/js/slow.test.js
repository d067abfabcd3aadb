import assert from "node:assert/strict";
import { it } from "node:test";
import { ServiceBusAdministrationClient } from "@azure/service-bus";
import { connect, control, peekAll, uniqueName } from "./support.js";

it("loses nothing when a receive-and-delete ends during a slow commit", async (t) => {
  const address = await control("slow-cluster");
  const admin = new ServiceBusAdministrationClient(address);
  async function receiveOnce(maxWaitTimeInMs, sessionId) {
    const client = connect(t, address);
    const { name } = await admin.createQueue(uniqueName(), { requiresSession: Boolean(sessionId) });
    await client.createSender(name).sendMessages([{ body: "a", sessionId }, { body: "b", sessionId }]);
    // The SDK takes the mode out of the object that it is given.
    const options = { receiveMode: "receiveAndDelete" };
    const receiver = sessionId ? await client.acceptSession(name, sessionId, options) : client.createReceiver(name, options);
    const received = await receiver.receiveMessages(10, { maxWaitTimeInMs });
    await receiver.close();
    const left = await peekAll(client.createReceiver(name));
    assert.equal(received.length + left.length, 2, `a wait of ${maxWaitTimeInMs} ms brought ${received.length} and left ${left.length}`);
  }
  // Some of these waits end after the messages were locked, and long before their removal commits.
  const waits = Array.from({ length: 12 }, (_, i) => 100 * (i + 1));
  await Promise.all(waits.flatMap((wait) => [receiveOnce(wait), receiveOnce(wait, "s")]));
});
