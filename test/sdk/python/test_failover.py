from concurrent.futures import ThreadPoolExecutor

from azure.servicebus import ServiceBusMessage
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
