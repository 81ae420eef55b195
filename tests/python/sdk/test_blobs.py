"""azure-storage-blob, and the checkpoint stores that are built on it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
import requests
from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceModifiedError
from azure.eventhub.extensions import checkpointstoreblob, checkpointstoreblobaio
from azure.storage.blob import (
    BlobServiceClient,
    ContentSettings,
    generate_account_sas,
    generate_blob_sas,
    generate_container_sas,
)
from support import EMULATOR_KEY, eventually

HOUR = timedelta(hours=1)


@pytest.fixture
def container(storage, name):
    return storage.create_container(name)


@contextmanager
def refused(status, code):
    with pytest.raises(HttpResponseError) as caught:
        yield
    assert (caught.value.status_code, caught.value.error_code) == (status, code)


def connect(cluster, account, credential, node=0, scheme="http"):
    url = f"{scheme}://{cluster.nodes[node]['blob']}/{account}"
    return BlobServiceClient(url, credential, connection_verify=cluster.ca_file)


def as_account(cluster, account, key, **options):
    return connect(cluster, account, {"account_name": account, "account_key": key}, **options)


def names(listed):
    return [each.name for each in listed]


def test_a_container_has_metadata_and_takes_its_blobs_with_it(storage, name):
    container = storage.create_container(name, metadata={"a_b": "1", "a1": "2"})
    with refused(409, "ContainerAlreadyExists"):
        container.create_container()
    assert container.get_container_properties().metadata == {"a_b": "1", "a1": "2"}
    container.set_container_metadata({"c": "<&>"})
    (listed,) = storage.list_containers(name, include_metadata=True)
    assert listed.metadata == {"c": "<&>"}

    container.upload_blob("old", b"a")
    container.delete_container()
    assert not container.exists()
    with refused(404, "ContainerNotFound"):
        container.upload_blob("new", b"b")
    assert names(storage.create_container(name).list_blobs()) == []


def test_a_blob_keeps_its_body_and_what_describes_it(container):
    body, headers = bytes(range(256)) * 256, ContentSettings("text/plain", content_language="nb")
    blob = container.get_blob_client("a b/é+%&?.txt")
    blob.upload_blob(body, metadata={"k": "v"}, content_settings=headers, validate_content=True)
    assert blob.download_blob(validate_content=True).readall() == body
    assert blob.download_blob(offset=254, length=3).readall() == b"\xfe\xff\x00"
    (listed,) = container.list_blobs(name_starts_with="a b/é+", include=["metadata"])
    for properties in [listed, blob.get_blob_properties()]:
        assert (properties.name, properties.size) == (blob.blob_name, len(body))
        assert (properties.metadata, properties.content_settings.content_language) == (
            {"k": "v"},
            "nb",
        )

    blob.set_http_headers(ContentSettings("image/png"))
    assert blob.download_blob().properties.content_settings.content_type == "image/png"
    blob.upload_blob(b"", overwrite=True)
    assert blob.download_blob().readall() == b""
    blob.delete_blob()
    with refused(404, "BlobNotFound"):
        blob.get_blob_properties()


def test_conditions_guard_reads_and_writes(container):
    blob = container.get_blob_client("b")
    first = blob.upload_blob(b"1")
    with refused(409, "BlobAlreadyExists"):
        blob.upload_blob(b"2")
    with refused(304, "ConditionNotMet"):
        blob.download_blob(etag=first["etag"], match_condition=MatchConditions.IfModified)
    with refused(304, "ConditionNotMet"):
        blob.get_blob_properties(if_modified_since=first["last_modified"])
    unchanged = {"etag": first["etag"], "match_condition": MatchConditions.IfNotModified}
    blob.set_blob_metadata({}, **unchanged)
    for condition in [unchanged, {"if_unmodified_since": first["last_modified"] - HOUR}]:
        with refused(412, "ConditionNotMet"):
            blob.delete_blob(**condition)


def test_of_writers_that_race_through_all_nodes_one_wins_and_all_nodes_show_it(cluster, container):
    nodes = [
        as_account(cluster, "tercet", cluster.key, node=it) for it in range(len(cluster.nodes))
    ]
    blobs = [node.get_blob_client(container.container_name, "b") for node in nodes]
    etag = blobs[0].upload_blob(b"")["etag"]

    def claim(blob):
        with suppress(ResourceModifiedError):
            condition = {"etag": etag, "match_condition": MatchConditions.IfNotModified}
            return blob.set_blob_metadata({}, **condition)["etag"]

    with ThreadPoolExecutor() as pool:
        for _ in range(5):
            (etag,) = filter(None, list(pool.map(claim, blobs)))
            assert {blob.get_blob_properties().etag for blob in blobs} == {etag}


def test_lists_have_pages_prefixes_and_folders(container):
    everything = ["a", "b/1", "b/2", "b/c/3", "b0", "d/4"]
    for name in everything:
        container.upload_blob(name, b"")
    pages = [names(page) for page in container.list_blobs(results_per_page=4).by_page()]
    assert pages == [everything[:4], everything[4:]]
    assert list(container.list_blob_names(name_starts_with="b/")) == ["b/1", "b/2", "b/c/3"]
    assert names(container.walk_blobs(results_per_page=1)) == ["a", "b/", "b0", "d/"]
    assert sorted(names(container.walk_blobs("b/"))) == ["b/1", "b/2", "b/c/"]


def test_a_lease_keeps_others_out_until_it_is_released_or_broken(container):
    blob = container.upload_blob("b", b"")
    lease = blob.acquire_lease()
    assert blob.get_blob_properties().lease.duration == "infinite"
    with refused(409, "LeaseAlreadyPresent"):
        blob.acquire_lease(15)
    with refused(412, "LeaseIdMissing"):
        blob.delete_blob()
    earlier_id = lease.id
    lease.change("00000000-0000-0000-0000-000000000001")
    with refused(412, "LeaseIdMismatchWithBlobOperation"):
        blob.set_blob_metadata({}, lease=earlier_id)
    blob.upload_blob(b"mine", overwrite=True, lease=lease)
    lease.renew()
    assert lease.break_lease(60) == 60
    assert [each.lease.state for each in container.list_blobs()] == ["breaking"]
    assert lease.break_lease(0) == 0
    blob.acquire_lease(60).release()
    blob.delete_blob()

    lease = container.acquire_lease()
    with refused(412, "LeaseIdMissing"):
        container.delete_container()
    container.delete_container(lease=lease)


def test_an_account_is_a_policy_and_has_its_rights(cluster, container, name):
    def client(account, key):
        return as_account(cluster, account, key).get_container_client(name)

    listener = client(name, cluster.create_policy(name, "listen"))
    listener.upload_blob("b", b"")
    with refused(403, "AuthorizationPermissionMismatch"):
        listener.delete_container()
    with refused(403, "AuthorizationPermissionMismatch"):
        client(f"{name}s", cluster.create_policy(f"{name}s", "send")).download_blob("b")
    cluster.tercet("policy", "delete", name, "--yes")
    for stranger in [
        listener,
        client("tercet", EMULATOR_KEY),
        client("devstoreaccount1", EMULATOR_KEY),
    ]:
        with refused(403, "AuthenticationFailed"):
            stranger.download_blob("b")
    assert requests.get(f"{container.url}/b").status_code == 403


def test_a_shared_access_signature_allows_only_what_it_says(cluster, container, name):
    container.upload_blob("b", b"text")
    now, key = datetime.now(UTC), cluster.key

    def signed(generate, *scope, scheme="http", **terms):
        terms = {"account_key": key, "permission": "r", "expiry": now + HOUR} | terms
        token = generate("tercet", *scope, **terms)
        return connect(cluster, "tercet", token, scheme=scheme).get_container_client(name)

    for reader in [
        signed(generate_blob_sas, name, "b", ip="127.0.0.0-127.0.0.9"),
        signed(generate_container_sas, name, protocol="https", scheme="https"),
        signed(generate_account_sas, resource_types="o"),
    ]:
        assert reader.download_blob("b").readall() == b"text"
        with refused(403, "AuthorizationPermissionMismatch"):
            reader.delete_blob("b")
    for code, client in [
        ("AuthenticationFailed", signed(generate_blob_sas, name, "other")),
        ("AuthenticationFailed", signed(generate_container_sas, "other")),
        ("AuthenticationFailed", signed(generate_container_sas, name, expiry=now - HOUR)),
        ("AuthenticationFailed", signed(generate_container_sas, name, start=now + HOUR / 2)),
        ("AuthorizationProtocolMismatch", signed(generate_container_sas, name, protocol="https")),
        ("AuthorizationSourceIPMismatch", signed(generate_container_sas, name, ip="127.0.0.2")),
        ("AuthorizationResourceTypeMismatch", signed(generate_account_sas, resource_types="sc")),
    ]:
        with refused(403, code):
            client.download_blob("b")

    creator = signed(generate_container_sas, name, permission="cdl")
    creator.upload_blob("new", b"")
    with refused(409, "BlobAlreadyExists"):
        creator.upload_blob("b", b"", overwrite=True)
    with refused(403, "AuthorizationPermissionMismatch"):
        creator.delete_container()
    assert names(creator.list_blobs()) == ["b", "new"]


def test_what_the_store_lacks_or_has_no_room_for_is_refused(storage, container):
    blob = container.get_blob_client("b")
    for status, code, attempt in [
        (413, "RequestBodyTooLarge", lambda: blob.upload_blob(bytes(2**16 + 1))),
        (400, "MetadataTooLarge", lambda: blob.upload_blob(b"", metadata={"a": "b" * 2**13})),
        (400, "InvalidMetadata", lambda: blob.upload_blob(b"", metadata={"1": "b"})),
        (400, "UnsupportedHeader", lambda: blob.upload_blob(b"", tags={"a": "b"})),
        (400, "InvalidHeaderValue", blob.create_append_blob),
        (400, "InvalidHeaderValue", lambda: container.acquire_lease(14)),
        (400, "UnsupportedQueryParameter", lambda: blob.stage_block("1", b"a")),
        (400, "InvalidResourceName", lambda: storage.create_container("Two--Words")),
    ]:
        with refused(status, code):
            attempt()
    assert not blob.exists()


@pytest.fixture(params=[checkpointstoreblob, checkpointstoreblobaio])
def store(request, cluster, container):
    """Calls a method of the sync or the async store."""

    async def call(method, *args):
        connect = request.param.BlobCheckpointStore.from_connection_string
        store = connect(cluster.storage_connection_string, container.container_name)
        if request.param is checkpointstoreblob:
            return getattr(store, method)(*args)
        async with store:
            return await getattr(store, method)(*args)

    return lambda *args: list(asyncio.run(call(*args)) or [])


def place(hub, **more):
    where = {"fully_qualified_namespace": "localhost", "consumer_group": "$Default"}
    return where | {"eventhub_name": hub, "partition_id": "0"} | more


def test_a_checkpoint_store_gives_a_partition_to_one_owner_at_a_time(store, name):
    (first,) = store("claim_ownership", [place(name, owner_id="a", etag=None)])
    assert store("claim_ownership", [place(name, owner_id="b", etag=None)]) == []
    (seen,) = store("list_ownership", "localhost", name, "$Default")
    assert (seen["owner_id"], seen["last_modified_time"]) == ("a", first["last_modified_time"])
    assert len(store("claim_ownership", [seen | {"owner_id": "b"}])) == 1
    assert store("claim_ownership", [first]) == []


def test_a_stores_checkpoints_show_as_the_groups_lag(store, cluster, container, name):
    cluster.tercet("hub", "create", name, "--partitions", 1)
    cluster.tercet("produce", name, input="a\nb\nc\nd\ne\n")

    def lag():
        return cluster.records("group", "show", name, "$Default")[0]["lag"]

    for number, behind in [(2, 2), (0, 4)]:
        store("update_checkpoint", place(name, offset=str(number), sequence_number=number))
        (stored,) = store("list_checkpoints", "localhost", name, "$Default")
        assert stored["sequence_number"] == number
        eventually(lambda behind=behind: lag() == behind)
    sample = f'tercet_group_lag_events{{hub="{name}",group="$Default"}} 4.0'
    eventually(lambda: sample in requests.get(f"http://{cluster.nodes[0]['console']}/metrics").text)
    container.delete_container()
    eventually(lambda: lag() == 5)
