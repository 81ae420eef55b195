"""A story runs the first test, does something to the cluster, and runs the second."""

import pytest
from azure.core import MatchConditions
from azure.storage.blob import BlobClient

LEASE = "00000000-0000-0000-0000-000000000007"


@pytest.fixture
def blob(cluster):
    return BlobClient.from_connection_string(cluster.storage_connection_string, "kept", "a")


def test_before(blob, storage):
    storage.create_container("kept")
    etag = blob.upload_blob(b"body", metadata={"ownerid": "a"})["etag"]
    storage.get_blob_client("kept", "etag").upload_blob(etag)
    blob.acquire_lease(lease_id=LEASE)


def test_after(blob, storage):
    etag = storage.get_blob_client("kept", "etag").download_blob().readall().decode()
    read = blob.download_blob(lease=LEASE, etag=etag, match_condition=MatchConditions.IfNotModified)
    assert (read.readall(), read.properties.metadata) == (b"body", {"ownerid": "a"})
    assert blob.set_blob_metadata({}, lease=LEASE)["etag"] > etag
