import assert from "node:assert/strict";
import { test } from "node:test";
import { bodies, connect, control, manual, receive } from "./support.js";

test("the endpoint's host picks the namespace, also behind a custom endpoint", async (t) => {
  const secure = `Endpoint=sb://billing.localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=${await control("namespace")}`;
  const plain = connect(t, `${secure};UseDevelopmentEmulator=true`, { customEndpointAddress: `sb://${process.env.RAFTBUS_NODES.split(",")[2]}` });
  await plain.createSender("invoices").sendMessages({ body: "hello" });

  // The first node passes this one on.
  const receiver = connect(t, secure, { customEndpointAddress: "sb://localhost:5671" }).createReceiver("invoices", manual);
  const messages = await receive(receiver, 1);
  assert.deepEqual(bodies(messages), ["hello"]);
  await receiver.completeMessage(messages[0]);
});
