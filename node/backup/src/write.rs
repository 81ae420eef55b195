//! Writes a backup's files.

use std::ops::Range;
use std::pin::pin;

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt, TryStreamExt};
use tercet_model::{Error, ErrorKind, Result, ShardId};

use crate::envelope::{self, BackupId};
use crate::manifest::{CLAIM, MANIFEST, Manifest, part_name};
use crate::{Contents, Place, Progress};

/// A part ends with the chunk that takes it past this size.
const PART_BYTES: usize = 8 << 20;
/// For each shard, besides the one that fills.
const PARTS_UNDER_WAY: usize = 2;

pub(crate) struct Writer<'a> {
    place: &'a Place,
    id: BackupId,
}

/// What has been written of one shard.
#[derive(Clone, Default)]
pub(crate) struct Written {
    /// Those of the latest snapshot.
    parts: Range<u32>,
    pub bytes: u64,
}

impl<'a> Writer<'a> {
    /// Of two that begin in the same place, one fails.
    pub(crate) async fn begin(place: &'a Place) -> Result<Self> {
        if !place.prepare().await? {
            let message = format!("{place} is not empty; name a new place for each backup");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        let writer = Self { place, id: envelope::new_id() };
        writer.create(CLAIM.into(), Vec::new()).await.map(|()| writer)
    }

    /// Stores the `chunks` of a snapshot, after those of any earlier one.
    pub(crate) async fn write_snapshot(
        &self,
        shard: ShardId,
        written: &mut Written,
        chunks: impl Stream<Item = Result<Bytes>>,
        progress: &impl Progress,
    ) -> Result<()> {
        let (mut chunks, mut under_way) = (pin!(chunks.fuse()), FuturesUnordered::new());
        let (mut part, mut size) = (Vec::new(), 0);
        written.parts.start = written.parts.end;
        loop {
            let chunk = tokio::select! {
                Some(created) = under_way.next() => {
                    created?;
                    continue;
                }
                chunk = chunks.try_next(), if under_way.len() < PARTS_UNDER_WAY => chunk?,
            };
            let is_last = chunk.is_none();
            if let Some(chunk) = chunk {
                progress.advance(chunk.len() as u64);
                written.bytes += chunk.len() as u64;
                size += chunk.len();
                part.extend([Bytes::from_owner((chunk.len() as u32).to_le_bytes()), chunk]);
            }
            if size >= PART_BYTES || (is_last && size > 0) {
                let name = part_name(shard, written.parts.end);
                under_way.push(self.create(name, std::mem::take(&mut part)));
                (written.parts.end, size) = (written.parts.end + 1, 0);
            }
            if is_last {
                return under_way.try_collect().await;
            }
        }
    }

    /// Makes it a backup. Returns the contents with the sizes as they were written.
    pub(crate) async fn finish(
        self,
        mut contents: Contents,
        written: Vec<Written>,
    ) -> Result<Contents> {
        contents.shards.iter_mut().zip(&written).for_each(|(shard, it)| shard.bytes = it.bytes);
        let manifest =
            Manifest { parts: written.into_iter().map(|it| it.parts).collect(), contents };
        let text = toml::to_string(&manifest).map_err(|error| Error::invalid(error.to_string()))?;
        self.create(MANIFEST.into(), vec![text.into()]).await.map(|()| manifest.contents)
    }

    async fn create(&self, name: String, body: Vec<Bytes>) -> Result<()> {
        self.place.create(&name, &envelope::seal(self.id, &name, body), self.id).await
    }
}
