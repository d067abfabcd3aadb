from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.servicebus import ServiceBusMessage
from azure.servicebus.management import CorrelationRuleFilter, SqlRuleFilter
from support import from_now, receive, send, unique_name


def test_queue(admin, client):
    name = admin.create_queue(f"team/{unique_name()}", lock_duration=timedelta(seconds=45), user_metadata="<a> & b").name
    with pytest.raises(ResourceExistsError):
        admin.create_queue(name)
    send(client, name, "1", "2", "3")
    send(client, name, "4", scheduled_enqueue_time_utc=from_now(hours=1))
    with client.get_queue_receiver(name) as receiver:
        receiver.dead_letter_message(receive(receiver, 1)[0])

    admin.update_queue(admin.get_queue(name), max_delivery_count=4)
    queue = admin.get_queue(name)
    assert (queue.max_delivery_count, queue.lock_duration, queue.user_metadata) == (4, timedelta(seconds=45), "<a> & b")
    counts = admin.get_queue_runtime_properties(name)
    assert (counts.active_message_count, counts.dead_letter_message_count, counts.scheduled_message_count, counts.total_message_count) == (2, 1, 1, 4)

    admin.delete_queue(name)
    for gone in admin.get_queue, admin.delete_queue:
        with pytest.raises(ResourceNotFoundError):
            gone(name)


def test_topic_subscription_and_rule(admin, client, topic):
    admin.update_topic(admin.get_topic(topic), default_message_time_to_live=timedelta(days=2))
    assert admin.get_topic(topic).default_message_time_to_live == timedelta(days=2)
    admin.update_subscription(topic, admin.create_subscription(topic, "s"), max_delivery_count=3)
    assert admin.get_subscription(topic, "s").max_delivery_count == 3

    admin.delete_rule(topic, "s", "$Default")
    rule = admin.create_rule(topic, "s", "r", filter=SqlRuleFilter("n = 1"))
    properties = {
        "text": "a", "whole": 1, "large": 2**40, "fraction": 2.5, "flag": True,
        "when": datetime(2001, 2, 3, tzinfo=timezone.utc), "span": timedelta(minutes=90),
    }
    rule.filter = CorrelationRuleFilter(properties=properties)
    admin.update_rule(topic, "s", rule)
    assert admin.get_rule(topic, "s", "r").filter.properties == properties
    rule.filter = SqlRuleFilter("n = 2")
    admin.update_rule(topic, "s", rule)
    with pytest.raises(HttpResponseError, match="error parsing the SQL expression"):
        admin.create_rule(topic, "s", "bad", filter=SqlRuleFilter("n =="))

    with client.get_topic_sender(topic) as sender:
        sender.send_messages([ServiceBusMessage("x", application_properties={"n": n}) for n in (1, 2, 2)])
    assert admin.get_subscription_runtime_properties(topic, "s").active_message_count == 2
    assert admin.get_topic_runtime_properties(topic).subscription_count == 1

    admin.delete_subscription(topic, "s")
    with pytest.raises(ResourceNotFoundError):
        admin.get_subscription(topic, "s")
    admin.delete_topic(topic)
    with pytest.raises(ResourceNotFoundError):
        admin.get_topic(topic)


def test_forwarding(admin, client, new_queue, topic):
    graveyard = new_queue()
    inbox = admin.create_queue(f"Inbox-{unique_name()}", forward_dead_lettered_messages_to=graveyard).name
    assert admin.create_subscription(topic, "s", forward_to=inbox).forward_to.endswith(inbox)
    with client.get_topic_sender(topic) as sender:
        sender.send_messages(ServiceBusMessage("x"))
    with client.get_queue_receiver(inbox) as receiver:
        receiver.dead_letter_message(receive(receiver, 1)[0])
    with client.get_queue_receiver(graveyard) as receiver:
        [dead] = receive(receiver, 1)
        assert (str(dead), dead.dead_letter_source) == ("x", inbox.lower())


def test_lists_past_one_page(admin):
    prefix = unique_name()
    topic = f"{prefix}-t-100"
    for stem, create, listing in (
        (f"{prefix}-q", admin.create_queue, admin.list_queues),
        (f"{prefix}-t", admin.create_topic, admin.list_topics),
        ("s", lambda name: admin.create_subscription(topic, name), lambda: admin.list_subscriptions(topic)),
        ("r", lambda name: admin.create_rule(topic, "s-100", name), lambda: admin.list_rules(topic, "s-100")),
    ):
        names = [f"{stem}-{i}" for i in range(100, 205)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(create, names))
        assert [item.name for item in listing() if item.name.startswith(stem)] == names


def test_namespace(admin):
    assert admin.get_namespace_properties().messaging_sku == "Premium"
