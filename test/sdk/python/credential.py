"""Administers, sends and receives with a host name and an unchanged DefaultAzureCredential."""

import os

from azure.identity import DefaultAzureCredential
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.management import ServiceBusAdministrationClient

HOST, QUEUE = "localhost", "pod-orders"
credential = DefaultAzureCredential()
admin = ServiceBusAdministrationClient(HOST, credential)
admin.create_queue(QUEUE)

# The messaging client reads no variable for a private CA.
with ServiceBusClient(HOST, credential, connection_verify=os.environ["REQUESTS_CA_BUNDLE"]) as client:
    with client.get_queue_sender(QUEUE) as sender:
        sender.send_messages(ServiceBusMessage("hello"))
    with client.get_queue_receiver(QUEUE) as receiver:
        [message] = receiver.receive_messages(max_wait_time=60)
        receiver.complete_message(message)

admin.delete_queue(QUEUE)
print("received:", message)
