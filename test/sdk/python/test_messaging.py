import asyncio
import uuid
from datetime import timedelta

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage, ServiceBusMessageState, aio, exceptions
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.management import CorrelationRuleFilter, SqlRuleAction, SqlRuleFilter
from support import PATIENCE, PLAIN, eventually, from_now, peek_all, receive, send, texts


def test_message_returns_as_sent_and_completes(client, queue):
    fields = dict(
        message_id="m-1", correlation_id="c-1", subject="created", to="billing", reply_to="answers",
        content_type="text/plain", time_to_live=timedelta(hours=1),
    )
    identity = uuid.uuid4()
    properties = {"text": "a", "whole": 42, "negative": -7, "fraction": 2.5, "flag": True, "id": identity, "nothing": None}
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(ServiceBusMessage("größe ✓", application_properties=properties, **fields))
        [message] = receive(receiver, 1)
        assert str(message) == "größe ✓"
        assert {name: getattr(message, name) for name in fields} == fields
        # The SDK reads every AMQP string as bytes.
        assert message.application_properties == {name.encode(): value for name, value in {**properties, "text": b"a"}.items()}
        assert (message.sequence_number, message.delivery_count) == (1, 0)
        assert message.expires_at_utc - message.enqueued_time_utc == timedelta(hours=1)
        receiver.complete_message(message)
        assert peek_all(receiver) == []


def test_batch_keeps_its_order(client, queue):
    sent = [str(i) for i in range(50)]
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        batch = sender.create_message_batch()
        for text in sent:
            batch.add_message(ServiceBusMessage(text))
        sender.send_messages(batch)
        assert texts(receive(receiver, len(sent))) == sent


def test_bodies_of_every_kind_and_many_frames(client, new_queue):
    queue = new_queue(max_message_size_in_kilobytes=4096)
    large = b"raftbus!" * (3 << 17)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        for message in AmqpAnnotatedMessage(value_body={b"k": 1}), AmqpAnnotatedMessage(sequence_body=[1, 2]), ServiceBusMessage(large):
            sender.send_messages(message)
        value, sequence, data = receive(receiver, 3)
        assert (value.body, list(sequence.body)) == ({b"k": 1}, [[1, 2]])
        assert b"".join(data.body) == large


def test_abandon_counts_and_dead_letters_at_the_limit(client, new_queue):
    queue = new_queue(max_delivery_count=2)
    send(client, queue, "poison")
    with client.get_queue_receiver(queue) as receiver, client.get_queue_receiver(queue, sub_queue="deadletter") as dead_letters:
        for count in range(2):
            [message] = receive(receiver, 1)
            assert message.delivery_count == count
            receiver.abandon_message(message)
        assert receive(dead_letters, 1)[0].dead_letter_reason == "MaxDeliveryCountExceeded"


def test_dead_letter_and_send_again(client, queue):
    send(client, queue, "bad")
    with client.get_queue_receiver(queue) as receiver, client.get_queue_receiver(queue, sub_queue="deadletter") as dead_letters:
        receiver.dead_letter_message(receive(receiver, 1)[0], reason="why", error_description="how")
        [dead] = receive(dead_letters, 1)
        assert (str(dead), dead.dead_letter_reason, dead.dead_letter_error_description) == ("bad", "why", "how")
        with client.get_queue_sender(queue) as sender:
            sender.send_messages(dead)
        dead_letters.complete_message(dead)
        assert peek_all(dead_letters) == []
        [again] = receive(receiver, 1)
        assert (str(again), again.sequence_number) == ("bad", 2)


def test_lock_renewal(client, queue):
    send(client, queue, "slow")
    with client.get_queue_receiver(queue) as receiver:
        [message] = receive(receiver, 1)
        first = message.locked_until_utc
        eventually("a later expiry", lambda: receiver.renew_message_lock(message) > first)
        receiver.complete_message(message)


def test_peek_then_receive_and_delete(client, queue):
    send(client, queue, "a", "b", "c")
    with client.get_queue_receiver(queue, receive_mode="receiveanddelete") as receiver:
        assert [texts(receiver.peek_messages(2)) for _ in range(3)] == [["a", "b"], ["c"], []]
        assert texts(receive(receiver, 3)) == ["a", "b", "c"]
        assert peek_all(receiver) == []


def test_schedule_and_cancel(client, queue):
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        numbers = sender.schedule_messages([ServiceBusMessage("never"), ServiceBusMessage("nor this")], from_now(hours=1))
        assert [(m.sequence_number, m.state) for m in peek_all(receiver)] == [(n, ServiceBusMessageState.SCHEDULED) for n in numbers]
        sender.cancel_scheduled_messages(numbers)
        sender.schedule_messages(ServiceBusMessage("soon"), from_now(seconds=0.5))
        [message] = receive(receiver, 1)
        assert message.enqueued_time_utc >= message.scheduled_enqueue_time_utc
        assert texts(peek_all(receiver)) == ["soon"]


def test_deferral(client, queue):
    send(client, queue, "later", "now")
    with client.get_queue_receiver(queue) as receiver:
        [first] = receive(receiver, 1)
        receiver.defer_message(first)
        assert texts(receive(receiver, 1)) == ["now"]
        [deferred] = receiver.receive_deferred_messages(first.sequence_number)
        assert (str(deferred), deferred.state) == ("later", ServiceBusMessageState.DEFERRED)
        receiver.complete_message(deferred)
        with pytest.raises(exceptions.MessageNotFoundError):
            receiver.receive_deferred_messages(first.sequence_number)


def test_duplicate_detection(client, new_queue):
    queue = new_queue(requires_duplicate_detection=True)
    send(client, queue, "first", "repeat in the batch", message_id="1")
    send(client, queue, "later repeat", message_id="1")
    send(client, queue, "second", message_id="2")
    with client.get_queue_receiver(queue) as receiver:
        assert texts(peek_all(receiver)) == ["first", "second"]


def test_subscriptions_get_what_their_rules_match(client, admin, topic):
    for name in "all", "large", "red":
        admin.create_subscription(topic, name)
    for name, rule in {
        "large": dict(filter=SqlRuleFilter("amount > @least", parameters={"@least": 100}), action=SqlRuleAction("SET review = TRUE")),
        "red": dict(filter=CorrelationRuleFilter(label="paint", properties={"color": "red", "amount": 5})),
    }.items():
        admin.delete_rule(topic, name, "$Default")
        admin.create_rule(topic, name, name, **rule)
    with client.get_topic_sender(topic) as sender:
        sender.send_messages([
            ServiceBusMessage("a", subject="paint", application_properties={"amount": 5, "color": "red"}),
            ServiceBusMessage("b", subject="paint", application_properties={"amount": 500, "color": "blue"}),
        ])
    for name, expected in {"all": ["a", "b"], "red": ["a"], "large": ["b"]}.items():
        with client.get_subscription_receiver(topic, name) as receiver:
            assert texts(peek_all(receiver)) == expected
            assert receive(receiver, 1)[0].application_properties.get(b"review", False) == (name == "large")


def test_named_session_has_one_holder_and_keeps_its_state(client, new_queue):
    queue = new_queue(requires_session=True)
    for session, text in ("a", "1"), ("b", "2"), ("a", "3"):
        send(client, queue, text, session_id=session)
    with client.get_queue_receiver(queue, session_id="a") as holder:
        with pytest.raises(exceptions.SessionCannotBeLockedError), client.get_queue_receiver(queue, session_id="a"):
            pass
        messages = receive(holder, 2)
        assert texts(messages) == ["1", "3"]
        for message in messages:
            holder.complete_message(message)
        assert holder.session.get_state() is None
        holder.session.set_state("step 3")
        first = holder.session.locked_until_utc
        eventually("a later expiry", lambda: holder.session.renew_lock() > first)
    with client.get_queue_receiver(queue, session_id="a") as holder:
        assert holder.session.get_state() == b"step 3"
    assert sorted(client.list_queue_sessions(queue)) == ["a", "b"]


def test_next_session(client, new_queue):
    queue = new_queue(requires_session=True)
    with pytest.raises(exceptions.OperationTimeoutError), client.get_queue_receiver(queue, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=1):
        pass
    send(client, queue, "x", session_id="s")
    with client.get_queue_receiver(queue, session_id=NEXT_AVAILABLE_SESSION) as holder:
        assert (holder.session.session_id, texts(receive(holder, 1))) == ("s", ["x"])


def test_asyncio_client(queue):
    async def round_trip():
        async with aio.ServiceBusClient.from_connection_string(PLAIN, retry_total=0) as client:
            async with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
                await sender.send_messages(ServiceBusMessage("async"))
                [message] = await receiver.receive_messages(max_wait_time=PATIENCE)
                await receiver.complete_message(message)
                return str(message), await receiver.peek_messages(sequence_number=1)

    assert asyncio.run(round_trip()) == ("async", [])
