"""A namespace beside default, which the first node has to pass on."""

import socket

from azure.servicebus import TransportType
from support import CA_FILE, KEY_NAME, connect, control, receive, send, texts


def test_the_host_picks_the_namespace(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **named: resolve(host.removeprefix("billing."), *more, **named))
    key = f"SharedAccessKeyName={KEY_NAME};SharedAccessKey={control('namespace')}"
    secure = f"Endpoint=sb://billing.localhost;{key}"
    with connect(f"Endpoint=sb://billing.localhost:5671;{key};UseDevelopmentEmulator=true") as client:
        send(client, "invoices", "plain")
    with connect(secure, connection_verify=CA_FILE, custom_endpoint_address="sb://localhost:443", transport_type=TransportType.AmqpOverWebsocket) as client:
        send(client, "invoices", "through a proxy")
    with connect(secure, connection_verify=CA_FILE) as client, client.get_queue_receiver("invoices") as receiver:
        assert texts(receive(receiver, 2)) == ["plain", "through a proxy"]
