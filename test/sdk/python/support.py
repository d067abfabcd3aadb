"""The cluster's addresses and controls, and short forms of what every test does."""

import os
import time
import urllib.request
import uuid
from datetime import datetime, timedelta, timezone

from azure.servicebus import ServiceBusClient, ServiceBusMessage

PATIENCE = 60
KEY_NAME = "RootManageSharedAccessKey"
KEY = os.environ["RAFTBUS_TEST_KEY"]
CA_FILE = os.environ["RAFTBUS_CA_FILE"]
PLAIN = os.environ["RAFTBUS_CONNECTION_STRING"]
SECURE = f"Endpoint=sb://localhost;SharedAccessKeyName={KEY_NAME};SharedAccessKey={KEY}"


def connect(connection_string=PLAIN, **options):
    # A retry would hide an error that the server should not have given.
    return ServiceBusClient.from_connection_string(connection_string, retry_total=0, **options)


def unique_name():
    return f"py-{uuid.uuid4()}"


def from_now(**span):
    return datetime.now(timezone.utc) + timedelta(**span)


def send(client, queue, *texts, **fields):
    with client.get_queue_sender(queue) as sender:
        sender.send_messages([ServiceBusMessage(text, **fields) for text in texts])


def receive(receiver, count):
    messages = []
    while len(messages) < count:
        more = receiver.receive_messages(count - len(messages), max_wait_time=PATIENCE)
        assert more, f"only {len(messages)} of {count} messages arrived"
        messages += more
    return messages


def peek_all(receiver):
    return receiver.peek_messages(250, sequence_number=1)


def texts(messages):
    return [str(message) for message in messages]


def eventually(what, check):
    deadline = time.monotonic() + PATIENCE
    while not check():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def control(errand):
    with urllib.request.urlopen(f"{os.environ['RAFTBUS_TEST_CONTROL']}/{errand}", data=b"") as response:
        return response.read().decode()
