//! Reads a backup's files, and trusts none unchecked.

use std::fmt::Display;
use std::pin::pin;

use async_stream::try_stream;
use bytes::{Buf, Bytes};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;
use tercet_model::limits::MAX_SHARDS;
use tercet_model::{Error, ErrorKind, Result, ShardId};
use tercet_store::Chunk;

use crate::envelope::{self, BackupId};
use crate::manifest::{CLAIM, MANIFEST, Manifest, part_name};
use crate::{Contents, Place, Source};

const PARTS_AHEAD: usize = 2;

/// A backup that was finished.
pub struct Backup {
    place: Place,
    id: BackupId,
    manifest: Manifest,
}

impl Backup {
    /// Reads only the manifest.
    pub async fn open(place: Place) -> Result<Self> {
        let Some(file) = place.read(MANIFEST).await? else {
            return Err(Error::invalid(match place.read(CLAIM).await? {
                Some(_) => format!(
                    "the backup at {place} has no {MANIFEST}: it was interrupted, or is still being \
                     written; use another"
                ),
                None => format!("there is no backup at {place}"),
            }));
        };
        let refuse = |flaw| unusable(&place, MANIFEST, flaw);
        let (id, body) = envelope::open(MANIFEST, file).map_err(refuse)?;
        let manifest = toml::from_slice(&body).ok().filter(is_coherent);
        let manifest = manifest.ok_or_else(|| refuse("cannot be understood".into()))?;
        Ok(Self { place, id, manifest })
    }

    /// The chunks in a part, each with its stored size.
    async fn part(&self, name: &str) -> Result<Vec<(Chunk, u64)>> {
        let refuse = |flaw: &str| unusable(&self.place, name, flaw);
        let file = self.place.read(name).await?.ok_or_else(|| refuse("is missing"))?;
        let (id, mut body) = envelope::open(name, file).map_err(|flaw| refuse(&flaw))?;
        if id != self.id {
            return Err(refuse("is damaged, or belongs to another backup"));
        }
        let chunks = std::iter::from_fn(|| body.has_remaining().then(|| take_chunk(&mut body)));
        chunks.collect::<Option<_>>().ok_or_else(|| refuse("cannot be understood"))
    }
}

impl Source for Backup {
    fn contents(&self) -> &Contents {
        &self.manifest.contents
    }

    fn chunks(&self, shard: ShardId) -> impl Stream<Item = Result<(Chunk, u64)>> {
        let current = self.manifest.parts[shard.0 as usize].clone();
        let read = move |number| async move {
            self.part(&part_name(shard, number)).await.map(|chunks| (number, chunks))
        };
        let parts = stream::iter(0..current.end).map(read).buffered(PARTS_AHEAD);
        try_stream! {
            let (mut parts, mut stored) = (pin!(parts), RoaringTreemap::new());
            while let Some((number, chunks)) = parts.try_next().await? {
                for (mut chunk, bytes) in chunks {
                    if !current.contains(&number) {
                        chunk = Chunk { payloads: chunk.payloads, ..Chunk::default() };
                    }
                    stored.extend(chunk.payloads.iter().map(|&(index, _)| index));
                    if !chunk.live.iter().all(|&index| stored.contains(index)) {
                        Err(unusable(&self.place, &part_name(shard, number), "lacks a payload"))?;
                    }
                    yield (chunk, bytes);
                }
            }
        }
    }
}

fn is_coherent(Manifest { parts, contents }: &Manifest) -> bool {
    let count = parts.len() as u32;
    parts.len() == contents.shards.len()
        && count % 2 == 1
        && count / 2 <= MAX_SHARDS
        && (1..=count / 2).contains(&contents.first_shards)
}

fn take_chunk(body: &mut Bytes) -> Option<(Chunk, u64)> {
    let len = body.try_get_u32_le().ok().filter(|&len| len as usize <= body.len())?;
    Some((Chunk::from_bytes(&body.split_to(len as usize)).ok()?, len.into()))
}

fn unusable(place: &Place, file: &str, flaw: impl Display) -> Error {
    let message = format!("the backup at {place} cannot be used: its file {file} {flaw}");
    Error::new(ErrorKind::StorageFault, message)
}
