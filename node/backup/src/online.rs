//! Backs up a running cluster.
//!
//! When a node is lost on the way, the cluster is frozen anew. A payload never changes, and is known
//! by the same index on every replica, so only the rows are read again.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tercet_client::{Client, FrozenShard, ShardPosition};
use tercet_model::{Error, Result, ShardId};
use tercet_store::checksum;

use crate::write::{Writer, Written};
use crate::{Contents, Place, Progress, SHARDS_AT_ONCE, ShardContents};

/// A reading that breaks off again and again has a cause that stays, such as a damaged payload.
const MAX_READINGS: usize = 10;

/// Writes the cluster, as it is at one moment after the call, to a place that is empty.
pub async fn back_up(client: &Client, place: &Place, progress: &impl Progress) -> Result<Contents> {
    // First, so that a caller without the right to read leaves nothing behind.
    let mut frozen = client.freeze().await?;
    let mut contents = contents_of(&frozen);
    let (writer, mut copies, mut readings) = (Writer::begin(place).await?, Vec::new(), 1);
    loop {
        progress.expect(contents.bytes());
        copies.resize_with(frozen.len(), ShardCopy::default);
        let shards = stream::iter(contents.ids().zip(frozen).zip(&mut copies));
        let read = shards.map(|((id, shard), copy)| copy.read(id, shard, &writer, progress));
        let breaks: Vec<_> = read.buffer_unordered(SHARDS_AT_ONCE).try_collect().await?;
        match breaks.into_iter().flatten().next() {
            None => break,
            Some(cause) if cause.kind().is_transient() && readings < MAX_READINGS => {
                progress.resume(&cause);
            }
            Some(cause) => return Err(cause),
        }
        (frozen, readings) = (client.freeze().await?, readings + 1);
        contents = contents_of(&frozen);
    }
    writer.finish(contents, copies.into_iter().map(|copy| copy.written).collect()).await
}

fn contents_of(frozen: &[FrozenShard]) -> Contents {
    let ShardPosition { cluster, first_shards, .. } = frozen[0].position().clone();
    let shard = |&ShardPosition { term, index, bytes, .. }| ShardContents { term, index, bytes };
    let shards = frozen.iter().map(FrozenShard::position).map(shard).collect();
    Contents { cluster, time: frozen[0].time().0, first_shards, shards }
}

#[derive(Default)]
struct ShardCopy {
    written: Written,
    /// The live payloads before this index have been written.
    next: u64,
}

impl ShardCopy {
    /// Fails if the backup cannot be written. Returns why the reading broke off, if it did.
    async fn read(
        &mut self,
        id: ShardId,
        mut shard: FrozenShard,
        writer: &Writer<'_>,
        progress: &impl Progress,
    ) -> Result<Option<Error>> {
        let (Self { written, next }, mut cause) = (self, None);
        shard.read_from(*next);
        let broke_off = &mut cause;
        let chunks = async_stream::stream! {
            loop {
                match next_content(&mut shard, next).await {
                    Ok(Some(content)) => yield Ok(content),
                    end => break *broke_off = end.err(),
                }
            }
        };
        writer.write_snapshot(id, written, chunks, progress).await?;
        Ok(cause)
    }
}

async fn next_content(shard: &mut FrozenShard, next: &mut u64) -> Result<Option<Bytes>> {
    let Some(chunk) = shard.next_chunk().await? else { return Ok(None) };
    if checksum(&chunk.content) != chunk.checksum {
        return Err(Error::unavailable("data was damaged on its way from a node"));
    }
    *next = chunk.next;
    Ok(Some(chunk.content))
}
