"""For a cluster with `emulator = true`."""

from azure.storage.blob import BlobServiceClient
from azure.storage.queue import QueueServiceClient
from support import EMULATOR_KEY


def test_the_well_known_account_sees_the_same_containers(cluster, storage, name):
    credential = {"account_name": "devstoreaccount1", "account_key": EMULATOR_KEY}
    url = f"http://{cluster.nodes[0]['blob']}/devstoreaccount1"
    BlobServiceClient(url, credential).create_container(name)
    assert storage.get_container_client(name).exists()


def test_the_well_known_account_has_ordinary_queues(cluster, name):
    credential = {"account_name": "devstoreaccount1", "account_key": EMULATOR_KEY}
    url = f"http://{cluster.nodes[0]['queue']}/devstoreaccount1"
    QueueServiceClient(url, credential).create_queue(name).send_message("a")
    assert cluster.tercet("peek", name) == "a\n"
