// @azure/storage-blob, and the checkpoint store that is built on it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BlobCheckpointStore } from "@azure/eventhubs-checkpointstore-blob";
import { AccountSASPermissions, BlobServiceClient, BlockBlobClient } from "@azure/storage-blob";
import { assertHas, cluster, collect, uniqueName } from "./support.js";

const service = BlobServiceClient.fromConnectionString(cluster.storage_connection_string);

async function newContainer() {
  return (await service.createContainer(uniqueName())).containerClient;
}

test("a blob is written, leased, listed and read", async () => {
  const container = await newContainer();
  const blob = container.getBlockBlobClient("a b/é+1");
  const metadata = { a_b: "1", a1: "2" };
  await blob.upload("text", 4, { metadata, blobHTTPHeaders: { blobContentType: "text/plain" } });
  const lease = blob.getBlobLeaseClient();
  await lease.acquireLease(-1);
  await assert.rejects(blob.delete(), { code: "LeaseIdMissing" });
  const [listed] = await collect(container.listBlobsFlat({ prefix: "a b", includeMetadata: true }));
  assertHas(listed, { name: "a b/é+1", metadata });
  assertHas(listed.properties, { contentType: "text/plain", leaseState: "leased" });
  assert.equal(String(await blob.downloadToBuffer(1, 2)), "ex");
  await lease.releaseLease();
  assert.equal((await blob.deleteIfExists()).succeeded, true);
  assert.equal((await blob.deleteIfExists()).succeeded, false);
  assert.equal((await container.createIfNotExists()).succeeded, false);
});

test("signatures of every version verify", async () => {
  const container = await newContainer();
  const blob = container.getBlockBlobClient("b");
  await blob.upload("text", 4);
  const expiresOn = new Date(Date.now() + 3_600_000);
  for (const version of ["2015-04-05", "2018-11-09", "2020-12-06", undefined]) {
    const url = await blob.generateSasUrl({
      permissions: "r",
      expiresOn,
      version,
      contentType: "a/b",
    });
    assertHas(await new BlockBlobClient(url).getProperties(), { contentType: "a/b" });
    const permissions = AccountSASPermissions.parse("l");
    const account = service.generateAccountSasUrl(expiresOn, permissions, "s", { version });
    const listed = new BlobServiceClient(account).listContainers({
      prefix: container.containerName,
    });
    assert.equal((await collect(listed)).length, 1);
  }
});

test("the checkpoint store has one owner and one checkpoint for a partition", async () => {
  const store = new BlobCheckpointStore(await newContainer());
  const group = ["localhost", "orders", "$Default"];
  const [fullyQualifiedNamespace, eventHubName, consumerGroup] = group;
  const place = { fullyQualifiedNamespace, eventHubName, consumerGroup, partitionId: "0" };
  const [first] = await store.claimOwnership([{ ...place, ownerId: "a" }]);
  const [seen] = await store.listOwnership(...group);
  assertHas(seen, { ownerId: "a", lastModifiedTimeInMs: first.lastModifiedTimeInMs });
  assert.equal((await store.claimOwnership([{ ...seen, ownerId: "" }])).length, 1);
  assert.deepEqual(await store.claimOwnership([first]), []);
  assertHas((await store.listOwnership(...group))[0], { ownerId: "" });

  for (const sequenceNumber of [7, 8]) {
    await store.updateCheckpoint({ ...place, sequenceNumber, offset: `${sequenceNumber}` });
    assertHas((await store.listCheckpoints(...group))[0], { sequenceNumber, partitionId: "0" });
  }
});
