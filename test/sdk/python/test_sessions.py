"""Answers that follow Service Bus in small ways."""

import pytest
from azure.servicebus import ServiceBusMessage, exceptions
from azure.servicebus.amqp import AmqpAnnotatedMessage
from support import eventually, from_now, peek_all, receive, send, texts


def test_every_spelling_of_a_session_id_is_one_session(client, new_queue):
    queue = new_queue(requires_session=True)
    send(client, queue, "1", session_id="Cart-A")
    send(client, queue, "2", session_id="CART-A")
    send(client, queue, "3", session_id="cart-A", scheduled_enqueue_time_utc=from_now(hours=1))
    with client.get_queue_receiver(queue, session_id="cart-a") as holder:
        holder.session.set_state("kept")
        first, second = receive(holder, 2)
        assert (first.partition_key, second.session_id) == ("Cart-A", "CART-A")
        assert first.raw_amqp_message.annotations[b"x-opt-locked-until"] == 253402300799999
        holder.complete_message(first)
        holder.defer_message(second)
        eventually("the deferral", lambda: peek_all(holder)[0].state.name == "DEFERRED")
        peeked = peek_all(holder)
        assert texts(peeked) == ["2", "3"]
        assert "locked_until_utc" in repr(peeked[0])
        [fetched] = holder.receive_deferred_messages(second.sequence_number)
        holder.complete_message(fetched)
        assert holder.session.get_state() == b"kept"


def test_property_names_merge_and_a_late_cancellation_is_refused(client, queue):
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        numbers = sender.schedule_messages(ServiceBusMessage("x", application_properties={"Key": 1, "key": 2}), from_now(milliseconds=200))
        [message] = receive(receiver, 1)
        assert message.application_properties == {b"Key": 2}
        with pytest.raises(exceptions.MessageNotFoundError):
            sender.cancel_scheduled_messages(numbers)
        assert sender.create_message_batch().max_size_in_bytes == 1 << 20


def test_first_acquirer_and_an_expiry_with_no_time_to_live_come_back(client, queue):
    expiry = int(from_now(hours=1).timestamp() * 1000)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(AmqpAnnotatedMessage(data_body=b"x", header={"first_acquirer": True}, properties={"absolute_expiry_time": expiry}))
        raw = receive(receiver, 1)[0].raw_amqp_message
        assert (raw.header.first_acquirer, raw.properties.absolute_expiry_time) == (True, expiry)
