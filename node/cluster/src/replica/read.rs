//! Reading this node's replica.

use std::io;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::FutureExt;
use openraft::ReadPolicy;
use tercet_engine::Table;
use tercet_model::{Error, ErrorKind, Result};
use tercet_store::{Excerpt, Holder};
use tokio::time::{Instant, timeout_at};

use super::Replica;
use crate::raft::{LogId, Reader};
use crate::shard::no_majority;

impl Replica {
    /// How many entries it has applied.
    pub(crate) fn applied(&self) -> u64 {
        self.store.applied().next_index()
    }

    /// Waits until it has applied `count` entries, which must be committed.
    pub(crate) async fn reach(&self, count: u64, deadline: Instant) -> Result<()> {
        if self.applied() >= count {
            return Ok(());
        }
        let mut progress = self.raft.watch_apply_progress();
        while self.applied() < count {
            let Ok(Ok(())) = timeout_at(deadline, progress.changed()).await else {
                let (id, node) = (self.shard, self.config.node);
                return Err(Error::unavailable(format!(
                    "node {node} is still catching up on shard {id}"
                )));
            };
        }
        Ok(())
    }

    /// As the leader, the last entry that can have been acknowledged. Leases are never trusted: only
    /// a round of heartbeats proves that a leader still leads.
    pub(crate) async fn read_index(&self) -> Result<LogId> {
        let confirmed = self.raft.get_read_log_id(ReadPolicy::ReadIndex).boxed().await;
        confirmed.map(|(read, _)| *read.log_id()).map_err(|_| no_majority(self.shard))
    }

    /// Reads the rows as they are now. Nothing is applied meanwhile, so be brief.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&dyn Table) -> Result<T>) -> Result<T> {
        self.require_running()?;
        self.store.read(|view| read(&Reader(view)))
    }

    /// The payloads that rows name by `indexes`; `None` for one that has been released since.
    pub(crate) async fn payloads(&self, indexes: Vec<u64>) -> Result<Vec<Option<Bytes>>> {
        let payloads = self.mender.payloads(Holder::State, indexes).await;
        let payloads = payloads.map_err(|error| self.unreadable(&error))?;
        Ok(payloads.into_iter().map(|payload| Some(payload?.bytes().clone())).collect())
    }

    /// The same for parts of payloads.
    pub(crate) async fn excerpts(&self, excerpts: Vec<Excerpt>) -> Result<Vec<Option<Bytes>>> {
        if let Some(cached) = self.store.cached_excerpts(&excerpts) {
            return Ok(cached.into_iter().map(Some).collect());
        }
        let read = self.mender.read(excerpts, |store, excerpts| store.excerpts(excerpts)).await;
        read.map(|(_, parts)| parts).map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        tracing::error!(shard = %self.shard, %error, "cannot read stored data");
        let message = format!("node {} cannot read its copy of the data", self.config.node);
        Error::new(ErrorKind::StorageFault, message)
    }

    /// Whether waiting here for news may be in vain, since others may have moved on.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::Acquire)
    }
}
