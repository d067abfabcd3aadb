// What the tests share: clients that end with their test, entities of their own, and the cluster's controls.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";
import Long from "long";

export const patienceMs = 60_000;
export const key = process.env.RAFTBUS_TEST_KEY;
export const plain = process.env.RAFTBUS_CONNECTION_STRING;
export const secure = `Endpoint=sb://localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=${key}`;
export const admin = new ServiceBusAdministrationClient(plain, { retryOptions: { maxRetries: 0 } });
export const manual = { maxAutoLockRenewalDurationInMs: 0 };
// A retry would hide an error that the server should not have given.
export const noRetries = { retryOptions: { maxRetries: 0 } };

export const uniqueName = () => `js-${randomUUID()}`;
export const bodies = (messages) => messages.map((message) => message.body);

export function connect(t, connectionString = plain, options = {}) {
  const client = new ServiceBusClient(connectionString, { ...noRetries, ...options });
  t.after(() => client.close());
  return client;
}

export async function openQueue(t, settings = {}, client = connect(t), prefix = "") {
  const { name } = await admin.createQueue(prefix + uniqueName(), settings);
  return { name, client, sender: client.createSender(name), receiver: client.createReceiver(name, manual) };
}

export async function receive(receiver, count) {
  const messages = [];
  while (messages.length < count) {
    const more = await receiver.receiveMessages(count - messages.length, { maxWaitTimeInMs: patienceMs });
    assert.ok(more.length > 0, `only ${messages.length} of ${count} messages arrived`);
    messages.push(...more);
  }
  return messages;
}

export const peekAll = (receiver) => receiver.peekMessages(250, { fromSequenceNumber: Long.ONE });

export async function eventually(what, check) {
  const deadline = Date.now() + patienceMs;
  while (!(await check())) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(20);
  }
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function control(errand) {
  const response = await fetch(`${process.env.RAFTBUS_TEST_CONTROL}/${errand}`, { method: "POST" });
  assert.equal(response.status, 200);
  return response.text();
}
