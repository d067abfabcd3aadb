"""Sends a message to the queue "orders", receives it and completes it.

    pip install azure-servicebus
    RAFTBUS_CONNECTION_STRING='...' python example.py
"""

import os

from azure.servicebus import ServiceBusClient, ServiceBusMessage

with ServiceBusClient.from_connection_string(os.environ["RAFTBUS_CONNECTION_STRING"]) as client:
    with client.get_queue_sender("orders") as sender:
        sender.send_messages(ServiceBusMessage("hello"))

    with client.get_queue_receiver("orders") as receiver:
        for message in receiver.receive_messages(max_message_count=1, max_wait_time=60):
            print(f"received: {message}")
            receiver.complete_message(message)
