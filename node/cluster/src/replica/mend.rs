//! Mends damaged payloads from the other replicas' copies. It needs no leader: a payload's checksum
//! says which bytes are right.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use itertools::Itertools;
use tercet_model::ShardId;
use tercet_store::{Flaw, Holder, Payload, Store};
use tokio::time::sleep;

use crate::peer::Peers;
use crate::raft::blocking;

const BATCH_BYTES: usize = 4 << 20;
const BATCH_FLAWS: usize = 1024;
/// A read is tried this often. The others may have released a payload that this replica is about to.
const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Reads a store as if it had no damage.
#[derive(Clone)]
pub(crate) struct Mender {
    pub store: Arc<Store>,
    /// `None` for a store that is used outside a cluster.
    pub group: Option<(ShardId, Arc<Peers>)>,
}

impl From<Arc<Store>> for Mender {
    fn from(store: Arc<Store>) -> Self {
        Self { store, group: None }
    }
}

impl Mender {
    /// Payloads from memory if they are all there, otherwise from disk.
    pub(crate) async fn payloads(
        &self,
        holder: Holder,
        indexes: Vec<u64>,
    ) -> io::Result<Vec<Option<Payload>>> {
        if let Some(cached) = self.store.cached_payloads(holder, &indexes) {
            return Ok(cached.into_iter().map(Some).collect());
        }
        self.read(indexes, move |store, indexes| store.payloads(holder, indexes))
            .await
            .map(|it| it.1)
    }

    /// Runs `read`, which may block, and again after mending what it ran into. Hands `reader` back.
    pub(crate) async fn read<R: Send + 'static, T: Send + 'static>(
        &self,
        mut reader: R,
        read: impl Fn(&Store, &mut R) -> io::Result<T> + Copy + Send + 'static,
    ) -> io::Result<(R, T)> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let store = Arc::clone(&self.store);
            let attempt = move || Ok((read(&store, &mut reader), reader));
            let (outcome, returned) = blocking(attempt).await?;
            reader = returned;
            match outcome {
                Err(error) if !Flaw::behind(&error).is_empty() && attempts.next().is_some() => {
                    for batch in batches(Flaw::behind(&error)) {
                        if !Box::pin(self.mend(batch)).await? {
                            sleep(RETRY_PAUSE).await;
                            break;
                        }
                    }
                }
                outcome => return outcome.map(|found| (reader, found)),
            }
        }
    }

    /// Mends what it can of one of the [`batches`], and says whether that was all.
    pub(super) async fn mend(&self, flaws: &[Flaw]) -> io::Result<bool> {
        let Some((shard, peers)) = self.group.clone() else { return Ok(false) };
        let own = futures::stream::once(copies(Arc::clone(&self.store), flaws.to_vec()));
        let others = peers.fetch_copies(shard, flaws).map(Ok);
        let mut sources = pin!(own.chain(others));
        // For each flaw, its copies so far; `None` once it is mended.
        let mut cases = flaws.iter().map(|&flaw| (flaw, Some(Vec::new()))).collect_vec();
        while let Some(found) = sources.next().await.transpose()? {
            let store = Arc::clone(&self.store);
            cases = blocking(move || settle(shard, &store, cases, found)).await?;
            if cases.iter().all(|(_, copies)| copies.is_none()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

type Case = (Flaw, Option<Vec<Bytes>>);

/// Adds what another replica has `found`, and mends each payload that is then known.
fn settle(
    shard: ShardId,
    store: &Store,
    mut cases: Vec<Case>,
    found: Vec<Option<Bytes>>,
) -> io::Result<Vec<Case>> {
    let mut whole = Vec::new();
    for ((flaw, open), copy) in cases.iter_mut().zip(found) {
        let (Some(copies), Some(copy)) = (open.as_mut(), copy) else { continue };
        copies.push(copy);
        if let Some(payload) = flaw.settle(copies) {
            whole.push((flaw.index, payload));
            *open = None;
        }
    }
    if !whole.is_empty() {
        store.mend(&whole)?;
        tracing::info!(%shard, payloads = whole.len(), "mended damaged data");
    }
    Ok(cases)
}

/// What `store` has of each payload, damaged or not.
pub(crate) async fn copies(store: Arc<Store>, flaws: Vec<Flaw>) -> io::Result<Vec<Option<Bytes>>> {
    blocking(move || flaws.into_iter().map(|flaw| store.copy(flaw)).collect()).await
}

/// `flaws`, as many at a time as one call may fetch.
pub(super) fn batches(flaws: &[Flaw]) -> Vec<&[Flaw]> {
    let mut size = 0;
    let fits = |last: &Flaw, _: &Flaw| {
        size += (last.len as usize).max(BATCH_BYTES / BATCH_FLAWS);
        size = if size < BATCH_BYTES { size } else { 0 };
        size > 0
    };
    flaws.chunk_by(fits).collect()
}
