"""The SDK's default loops, which test/compare times: python loop.py send|process COUNT"""

import os
import sys

from azure.servicebus import ServiceBusClient, ServiceBusMessage

action, count = sys.argv[1], int(sys.argv[2])
with ServiceBusClient.from_connection_string(os.environ["RAFTBUS_CONNECTION_STRING"]) as client:
    with client.get_queue_sender("bench") if action == "send" else client.get_queue_receiver("bench") as link:
        for i in range(count + 1):
            if action == "send":
                link.send_messages(ServiceBusMessage(bytes(1024)))
            else:
                link.complete_message(next(link))
            if i == 0:
                print("ready", flush=True)
