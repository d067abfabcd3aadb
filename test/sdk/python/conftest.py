"""What the tests share: clients that end with their test, and entities of their own."""

import pytest
from azure.servicebus.management import ServiceBusAdministrationClient
from support import CA_FILE, PLAIN, connect, unique_name


@pytest.fixture
def admin():
    with ServiceBusAdministrationClient.from_connection_string(PLAIN, connection_verify=CA_FILE, retry_total=0) as admin:
        yield admin


@pytest.fixture
def client():
    with connect() as client:
        yield client


@pytest.fixture
def new_queue(admin):
    return lambda **settings: admin.create_queue(unique_name(), **settings).name


@pytest.fixture
def queue(new_queue):
    return new_queue()


@pytest.fixture
def topic(admin):
    return admin.create_topic(unique_name()).name
