"""Receive loops with default options, which ../pauses times. Each prints its queue's name for every message."""

import os
import threading
import time

from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusClient


def say(line):
    os.write(1, f"{line}\n".encode())


def process(queue, session_id):
    client = ServiceBusClient.from_connection_string(os.environ["RAFTBUS_CONNECTION_STRING"])
    while True:
        try:
            with client.get_queue_receiver(queue, session_id=session_id) as receiver:
                for message in receiver:
                    say(queue)
                    receiver.complete_message(message)
        except Exception as error:
            say(f"{queue}: {error!r}")
        time.sleep(0.1)


threading.Thread(target=process, args=("python", None)).start()
process("python-sessions", NEXT_AVAILABLE_SESSION)
