"""Ways to connect, and the SDK's own exception for each refusal."""

import re
import time
from datetime import timedelta

import pytest
from azure.core.credentials import AccessToken, AzureNamedKeyCredential
from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusClient, ServiceBusMessage, TransportType, exceptions
from azure.servicebus.management import ServiceBusAdministrationClient
from support import CA_FILE, KEY, KEY_NAME, PLAIN, SECURE, connect, peek_all, receive, send, texts

CLIENTS = {
    "tls": lambda: connect(SECURE, connection_verify=CA_FILE),
    "websockets": lambda: connect(SECURE, connection_verify=CA_FILE, transport_type=TransportType.AmqpOverWebsocket),
    "named key": lambda: ServiceBusClient("localhost", AzureNamedKeyCredential(KEY_NAME, KEY), connection_verify=CA_FILE, retry_total=0),
}


@pytest.mark.parametrize("way", CLIENTS)
def test_round_trip(way, queue):
    with CLIENTS[way]() as client, client.get_queue_receiver(queue) as receiver:
        send(client, queue, way)
        [message] = receive(receiver, 1)
        assert str(message) == way
        receiver.complete_message(message)
        assert peek_all(receiver) == []


def test_wrong_key():
    wrong = PLAIN.replace(KEY, "wrong")
    with connect(wrong) as client, pytest.raises(exceptions.ServiceBusAuthenticationError):
        send(client, "orders", "x")
    with pytest.raises(ClientAuthenticationError):
        ServiceBusAdministrationClient.from_connection_string(wrong, connection_verify=CA_FILE).get_queue("orders")


class StubEntraCredential:
    def get_token(self, *scopes, **options):
        return AccessToken("eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJzdHViIn0.stub", int(time.time()) + 3600)


def test_unknown_issuer_is_refused_with_the_remedy():
    with ServiceBusClient("localhost", StubEntraCredential(), connection_verify=CA_FILE, retry_total=0) as client:
        with pytest.raises(exceptions.ServiceBusAuthenticationError) as refusal:
            send(client, "orders", "x")
    # The SDK keeps the server's words out of its own message, whatever the server sends.
    assert re.search("raftbus issuer create", str(refusal.value.inner_exception))
    with pytest.raises(ClientAuthenticationError, match="raftbus issuer create"):
        ServiceBusAdministrationClient("localhost", StubEntraCredential(), connection_verify=CA_FILE).get_queue("orders")


def test_missing_queue(client):
    with pytest.raises(exceptions.MessagingEntityNotFoundError):
        send(client, "missing", "x")
    with pytest.raises(exceptions.MessagingEntityNotFoundError), client.get_queue_receiver("missing"):
        pass


def test_lost_lock(client, new_queue):
    queue = new_queue(lock_duration=timedelta(seconds=1))
    send(client, queue, "slow")
    with client.get_queue_receiver(queue) as receiver:
        [stale] = receive(receiver, 1)
        with client.get_queue_receiver(queue, receive_mode="receiveanddelete") as other:
            receive(other, 1)
        # Settling would not reach the server: the SDK sees for itself that the lock has run out.
        with pytest.raises(exceptions.MessageLockLostError, match="The lock supplied is invalid"):
            receiver.renew_message_lock(stale)


def test_lost_session_lock(client, new_queue):
    queue = new_queue(requires_session=True, lock_duration=timedelta(seconds=1))
    with client.get_queue_receiver(queue, session_id="s") as stale:
        send(client, queue, "x", session_id="s")
        with client.get_queue_receiver(queue, session_id=NEXT_AVAILABLE_SESSION):
            pass
        with pytest.raises(exceptions.SessionLockLostError):
            stale.session.renew_lock()


def test_oversized_message(client, queue):
    with client.get_queue_sender(queue) as sender, pytest.raises(exceptions.MessageSizeExceededError):
        sender.send_messages(ServiceBusMessage(bytes(2 << 20)))
    send(client, queue, "small")
    with client.get_queue_receiver(queue) as receiver:
        assert texts(peek_all(receiver)) == ["small"]
