from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from azure.servicebus import ServiceBusClient, ServiceBusMessage
from support import PATIENCE, connect, control, eventually, peek_all, receive, send


def test_streams_through_a_leader_kill_with_no_error_loss_or_duplicate(queue):
    follower = control("follower")

    def consume():
        completed = []
        with connect(follower) as client, client.get_queue_receiver(queue, max_wait_time=PATIENCE, prefetch_count=10) as receiver:
            for message in receiver:
                receiver.complete_message(message)
                completed.append(str(message))
                if str(message) == "last":
                    break
        return completed

    with connect(follower) as client, ThreadPoolExecutor() as pool:
        send(client, queue, "held")
        with client.get_queue_receiver(queue) as holder, client.get_queue_sender(queue) as sender:
            [held] = receive(holder, 1)
            consumer = pool.submit(consume)
            sent = []

            def send_one(text=None):
                sent.append(text or str(len(sent)))
                sender.send_messages(ServiceBusMessage(sent[-1]))

            # The kill must find the consumer at work.
            send_one()
            eventually("the consumer", lambda: len(peek_all(holder)) == 1)
            kill = pool.submit(control, "kill-leader")
            while not kill.done():
                send_one()
            kill.result()
            send_one("last")
            holder.complete_message(held)
            assert consumer.result() == sent
            assert peek_all(holder) == []


def test_reconnects_after_its_own_node_dies(new_queue):
    queue = new_queue(lock_duration=timedelta(minutes=5))
    with ServiceBusClient.from_connection_string(control("leader")) as client:
        with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
            sender.send_messages(ServiceBusMessage("before"))
            [held] = receive(receiver, 1)
            control("kill-leader")
            sender.send_messages(ServiceBusMessage("after"))
            [after] = receive(receiver, 1)
            assert str(after) == "after"
            receiver.complete_message(after)
            receiver.complete_message(held)
            assert peek_all(receiver) == []
