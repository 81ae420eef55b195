import os

import pytest
from azure.servicebus.management import ServiceBusAdministrationClient
from azure.storage.blob import BlobServiceClient
from failures import StableAddress
from support import Cluster, unique_name

pytest.register_assert_rewrite("service_bus")


@pytest.fixture(scope="session")
def cluster():
    return Cluster(os.environ["TERCET_CLUSTER_FILE"])


@pytest.fixture(scope="session")
def stable():
    with StableAddress(os.environ["TERCET_CLUSTER_FILE"]) as address:
        yield address


@pytest.fixture
def name():
    return unique_name()


@pytest.fixture(scope="session")
def admin(cluster):
    connect = ServiceBusAdministrationClient.from_connection_string
    with connect(cluster.connection_string, connection_verify=cluster.ca_file) as client:
        yield client


@pytest.fixture
def storage(cluster):
    return BlobServiceClient.from_connection_string(cluster.storage_connection_string)
