//! What a cluster can be restored from, and the ways from there.

use std::pin::pin;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tercet_cluster::{NewFolder, Origin};
use tercet_model::{Error, Result, ShardId};
use tercet_store::Chunk;

use crate::write::{Writer, Written};
use crate::{Contents, Place, SHARDS_AT_ONCE};

/// Shards that agree with each other.
pub trait Source {
    fn contents(&self) -> &Contents;

    /// A shard's snapshot, each chunk with what it counts for among the shard's bytes.
    fn chunks(&self, shard: ShardId) -> impl Stream<Item = Result<(Chunk, u64)>>;
}

/// Hears how the work is going.
pub trait Progress {
    /// About so many bytes are to be done in all.
    fn expect(&self, bytes: u64);
    fn advance(&self, bytes: u64);
    /// Reading a cluster broke off, and goes on at a later moment.
    fn resume(&self, cause: &Error);
}

/// Gives a new node the shards in which it is to vote. It refuses to start unless this succeeds.
pub async fn restore(
    source: &impl Source,
    folder: NewFolder,
    progress: &impl Progress,
) -> Result<()> {
    let contents = source.contents();
    let origin = Origin {
        shards: contents.shards.len() as u32 / 2,
        first_shards: contents.first_shards,
        fingerprint: contents.fingerprint(),
    };
    let map = folder.begin(&origin)?;
    let (shards, of) = (folder.shards(&map), |id: ShardId| contents.shards[id.0 as usize]);
    progress.expect(shards.iter().map(|&id| of(id).bytes).sum());
    let restore_shard = async |id| {
        let (mut replica, mut chunks) = (folder.replica(id).await?, pin!(source.chunks(id)));
        let mut next = chunks.try_next().await?;
        while let Some((chunk, bytes)) = next {
            (replica, next) = tokio::try_join!(folder.add(replica, chunk), chunks.try_next())?;
            progress.advance(bytes);
        }
        folder.complete(replica, (of(id).term, of(id).index), &map).await
    };
    each_shard(shards, restore_shard).await?;
    folder.finish()
}

/// Reads and checks everything.
pub async fn verify(source: &impl Source, progress: &impl Progress) -> Result<()> {
    progress.expect(source.contents().bytes());
    let advance = |(_, bytes)| progress.advance(bytes);
    let verify_shard = async |id| source.chunks(id).map_ok(advance).try_collect::<()>().await;
    each_shard(source.contents().ids(), verify_shard).await.map(drop)
}

/// Makes a backup of `source`, in a place that is empty.
pub async fn copy(
    source: &impl Source,
    place: &Place,
    progress: &impl Progress,
) -> Result<Contents> {
    let (contents, writer) = (source.contents(), Writer::begin(place).await?);
    progress.expect(contents.bytes());
    let copy_shard = async |id| {
        let (mut written, chunks) = (Written::default(), source.chunks(id));
        let chunks = chunks.map_ok(|(chunk, _)| chunk.to_bytes());
        writer.write_snapshot(id, &mut written, chunks, progress).await.map(|()| written)
    };
    let written = each_shard(contents.ids(), copy_shard).await?;
    writer.finish(contents.clone(), written).await
}

/// The outcomes, in the order of the shards.
async fn each_shard<T>(
    shards: impl IntoIterator<Item = ShardId>,
    work: impl AsyncFn(ShardId) -> Result<T>,
) -> Result<Vec<T>> {
    let outcomes = stream::iter(shards).map(async |id| work(id).await.map(|outcome| (id, outcome)));
    let mut outcomes: Vec<_> = outcomes.buffer_unordered(SHARDS_AT_ONCE).try_collect().await?;
    outcomes.sort_by_key(|&(id, _)| id);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}
