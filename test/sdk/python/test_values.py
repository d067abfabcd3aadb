"""Every stored type is received, and every type of Python's is stored as one of them. So any SDK can send to any other."""

import json
import os
import subprocess
import uuid
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from azure.core.exceptions import HttpResponseError
from azure.servicebus import ServiceBusMessage, ServiceBusReceiveMode
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.management import CorrelationRuleFilter, SqlRuleFilter
from support import peek_all, receive, send, texts, unique_name

ENTITIES, MESSAGE = "../values/entities.json", "../values/message.json"
TOPIC, SUBSCRIPTION = "b-odd/Fault--Shop/Order--", "_odd$client$D-"
ID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")


def raftbus(*arguments):
    return subprocess.run([os.environ["RAFTBUS_TEST_BINARY"], *arguments], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def test_receives_every_type(client, queue):
    raftbus("send", queue, "--jsonl", MESSAGE)
    with client.get_queue_receiver(queue, receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE) as receiver:
        for message in peek_all(receiver)[0], receive(receiver, 1)[0]:
            assert {name.decode(): value for name, value in message.application_properties.items()} == {
                "null": None, "boolean": True, "string": "é<😀>".encode(), "int8": -8, "int16": -16, "int32": -32, "int64": -5000000000,
                "uint8": 200, "uint16": 60000, "uint32": 4000000000, "uint64": 5000000000, "float32": 1.5, "float64": 2.25,
                "char": "é".encode(), "timestamp": 1000000000123, "timespan": 12345678, "datetimeoffset": 864000000001,
                "symbol": b"s", "uri": b"https://example.com/", "binary": b"\xff\x00", "uuid": ID,
                "decimal": Decimal("1.2345"), "dotnet-decimal": Decimal("-0.5"), "long-decimal": b"1234567890123.45", "decimal32": Decimal(7),
            }


def test_sends_every_type(client, queue):
    properties = {
        "null": None, "boolean": True, "string": "é<😀>", "int32": -32, "float64": 2.25, "binary": bytearray(b"\xff\x00"),
        "timestamp": datetime(2001, 9, 9, 1, 46, 40, 123000, timezone.utc), "uuid": ID,
        "decimal": Decimal("1.2345"), "long-decimal": Decimal("1234567890123.45"),
    }
    send(client, queue, "x", application_properties=properties)
    with open(MESSAGE, encoding="utf-8") as file:
        stored = json.load(file)["properties"]
    assert json.loads(raftbus("peek", queue, "--jsonl"))["properties"] == {name: stored[name] for name in properties}


def test_receives_its_own_decimals_in_a_body_and_an_annotation(client, queue):
    order = {b"prices": [Decimal("1.2345"), Decimal("-0.5")]}
    with client.get_queue_sender(queue) as sender:
        sender.send_messages(AmqpAnnotatedMessage(value_body=order, annotations={b"x-total": Decimal("0.7345")}))
    with client.get_queue_receiver(queue, receive_mode=ServiceBusReceiveMode.RECEIVE_AND_DELETE) as receiver:
        [message] = receive(receiver, 1)
    assert message.body == order
    assert message.raw_amqp_message.annotations[b"x-total"] == Decimal("0.7345")


def test_filters_on_decimals(admin, client, topic):
    admin.create_subscription(topic, "s")
    rule = admin.get_rule(topic, "s", "$Default")
    rule.filter = SqlRuleFilter("price > 100")
    admin.update_rule(topic, "s", rule)
    with client.get_topic_sender(topic) as sender:
        sender.send_messages([ServiceBusMessage(price, application_properties={"price": Decimal(price)}) for price in ("99.99", "249.99")])
    with client.get_subscription_receiver(topic, "s") as receiver:
        assert texts(peek_all(receiver)) == ["249.99"]


def test_lists_and_writes_back_whatever_is_stored(admin, client):
    raftbus("apply", ENTITIES)
    queues = {queue.name: queue for queue in admin.list_queues() if queue.name.startswith("b-odd")}
    assert queues["b-odd-markup"].user_metadata == " <b>&\"'\t]]>&amp;&#34;é\n😀 "
    for queue in queues.values():
        admin.update_queue(queue)
    [topic] = [topic for topic in admin.list_topics() if topic.name == TOPIC.lower()]
    admin.update_topic(topic)
    [subscription] = admin.list_subscriptions(TOPIC)
    admin.update_subscription(TOPIC, subscription)
    rules = list(admin.list_rules(TOPIC, SUBSCRIPTION))
    assert [rule.name for rule in rules] == ["-every-type-", "_sql_"]
    for rule in rules:
        admin.update_rule(TOPIC, SUBSCRIPTION, rule)
    assert raftbus("apply", "--dry-run", ENTITIES) == "The cluster already matches the file.\n"
    with client.get_subscription_receiver(TOPIC, SUBSCRIPTION) as receiver:
        assert peek_all(receiver) == []


def test_a_date_comes_back_as_it_was_sent(admin, topic):
    admin.create_subscription(topic, "s")
    properties = {"naive": datetime(2020, 7, 5, 11, 12, 13), "zoned": datetime(2020, 7, 5, 11, 12, 13, tzinfo=timezone(timedelta(hours=2)))}
    admin.create_rule(topic, "s", "r", filter=CorrelationRuleFilter(properties=properties))
    assert admin.get_rule(topic, "s", "r").filter.properties == properties


def test_answers_as_service_bus_does(admin, new_queue):
    assert list(admin.list_subscriptions(unique_name())) == []
    forwarder = new_queue(forward_to=new_queue(), auto_delete_on_idle=timedelta(minutes=5))
    assert admin.get_queue(forwarder).auto_delete_on_idle.days == 10675199
    with pytest.raises(HttpResponseError, match="5 minutes"):
        new_queue(lock_duration="PT0S")
    with pytest.raises(HttpResponseError, match="dead-letter queue"):
        admin.get_queue(f"{forwarder}/$DeadLetterQueue")
