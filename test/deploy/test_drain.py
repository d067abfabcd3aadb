"""A node that shuts down behind each of the HAProxy files, which run side by side."""

import os
import re
import secrets

from lab import DEPLOY, PATIENCE, Client, eventually

KEY = secrets.token_urlsafe(32)
RECEIVER = """
import os, pathlib, sys, time
from azure.servicebus import ServiceBusClient

client = ServiceBusClient.from_connection_string(os.environ["RAFTBUS_CONNECTION_STRING"], retry_total=0)
with client.get_queue_receiver("orders") as receiver:
    message = receiver.receive_messages()[0]
    print("locked", flush=True)
    while not pathlib.Path(sys.argv[1]).exists():
        time.sleep(0.05)
    receiver.complete_message(message)
    print("completed", flush=True)
"""


def test_receivers_settle_during_the_drain(lab):
    files, go = ["haproxy", "two-regions"], lab.folder / "go"
    flags = ["--data", lab.folder / "n1", "--listen=:5671", "--allow-plaintext", "--drain-timeout=1m"]
    node = lab.spawn("n1", "raftbus", "serve", *flags, host=lab.host("n1"), env={"RAFTBUS_KEY": KEY})
    direct = Client("n1:5671", KEY, plain=True)
    eventually(lambda: direct("queue create orders"))
    for name in files:
        direct("send orders work")
        lab.spawn(name, "haproxy", "-db", "-f", DEPLOY / f"haproxy/{name}.cfg", host=lab.host(name))
    for name in files:
        behind = Client(f"{name}:5671", KEY, plain=True)
        eventually(lambda: behind("health"))
        lab.spawn(f"{name}-receiver", "python3", "-c", RECEIVER, go, env=behind.env | {"PYTHONPATH": os.environ["PYTHONPATH"]})
    for name in files:
        lab.wait_for_log(f"{name}-receiver", "locked")

    node.terminate()

    def taken_out(name):
        assert re.search(r"/n1 is (stopping|DOWN)", lab.log(name))

    for name in files:
        eventually(lambda: taken_out(name))
        assert "/n1 is DOWN" not in lab.log(name)
    go.touch()
    for name in files:
        lab.wait_for_log(f"{name}-receiver", "completed")
    assert node.wait(PATIENCE) == 0
