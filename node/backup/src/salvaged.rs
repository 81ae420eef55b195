//! The data folders of stopped nodes, read like a backup.

use std::path::PathBuf;

use async_stream::try_stream;
use futures::Stream;
use tercet_cluster::Survivors;
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tercet_store::Chunk;
use tercet_threads::{Need, spawn_blocking};

use crate::{Contents, ShardContents, Source};

pub struct Salvaged {
    pub survivors: Survivors,
    contents: Contents,
}

impl Salvaged {
    /// Reads all that they hold, and blocks at times. `folders` is not empty.
    pub async fn open(folders: &[PathBuf]) -> Result<Self> {
        let survivors = Survivors::open(folders).await?;
        let describe = |id| {
            let snapshot = survivors.snapshot(id)?;
            let (term, index) = snapshot.applied().last.map_or((0, 0), |id| (id.term, id.index));
            Ok(ShardContents { term, index, bytes: snapshot.pinned_bytes() })
        };
        let contents = Contents {
            cluster: survivors.cluster.clone(),
            time: survivors.time.0,
            first_shards: survivors.first_shards,
            shards: survivors.shards().map(describe).collect::<Result<_>>()?,
        };
        Ok(Self { survivors, contents })
    }
}

impl Source for Salvaged {
    fn contents(&self) -> &Contents {
        &self.contents
    }

    fn chunks(&self, shard: ShardId) -> impl Stream<Item = Result<(Chunk, u64)>> {
        let unreadable = move |error: std::io::Error| {
            Error::new(ErrorKind::StorageFault, format!("cannot read shard {shard}: {error}"))
        };
        try_stream! {
            let mut snapshot = self.survivors.snapshot(shard)?;
            loop {
                let read = spawn_blocking(Need::Disk, move || (snapshot.next_chunk(0), snapshot));
                let next;
                (next, snapshot) = read.await.map_err(|error| unreadable(error.into()))?;
                let Some(chunk) = next.map_err(unreadable)? else { break };
                let bytes = chunk.payloads.iter().map(|(_, it)| it.bytes().len() as u64).sum();
                yield (chunk, bytes);
            }
        }
    }
}
