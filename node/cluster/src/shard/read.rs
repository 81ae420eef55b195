//! Reading this node's replica. Leases are never trusted: only a round of heartbeats proves that a
//! leader still leads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::FutureExt;
use openraft::ReadPolicy;
use tercet_engine::{Effect, Table};
use tercet_model::{Error, ErrorKind, Result};
use tercet_store::{Excerpt, Holder};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Shard;
use crate::raft::{LogId, Reader, blocking, load_payloads};

impl Shard {
    /// Waits until this replica has applied all that was acknowledged before the call.
    pub async fn catch_up(&self, deadline: Instant) -> Result<()> {
        let read_index = self.persist(deadline, async || match self.require_leader()?.node_id {
            leader if leader == self.replica => self.read_index().await,
            leader => {
                self.peers.read_index(self.id, leader).boxed().await.map_err(|_| self.no_majority())
            }
        });
        let read_index = Some(read_index.await?);
        let mut applied = self.raft.watch_apply_progress();
        match timeout_at(deadline, applied.wait_until_ge(&read_index)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(self.still_behind()),
        }
    }

    /// Waits until this replica has applied the committed entry with `index`.
    pub async fn await_applied(&self, index: u64, deadline: Instant) -> Result<()> {
        let mut applied = self.raft.watch_apply_progress();
        while self.store.applied().next_index() <= index {
            let Ok(Ok(())) = timeout_at(deadline, applied.changed()).await else {
                return Err(self.still_behind());
            };
        }
        Ok(())
    }

    fn still_behind(&self) -> Error {
        let (id, node) = (self.id, self.config.node);
        Error::unavailable(format!("node {node} is still catching up on shard {id}"))
    }

    /// As the leader, the last entry that can have been acknowledged.
    pub(crate) async fn read_index(&self) -> Result<LogId> {
        let confirmed = self.raft.get_read_log_id(ReadPolicy::ReadIndex).boxed().await;
        confirmed.map(|(read, _)| *read.log_id()).map_err(|_| self.no_majority())
    }

    /// Reads the rows as this replica has them now. Nothing is applied meanwhile, so be brief.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Table) -> Result<T>) -> Result<T> {
        self.require_running()?;
        self.store.read(|view| read(&Reader(view)))
    }

    /// Waits until `read` finds what it looks for, trying again after each applied entry.
    pub async fn read_when<T>(
        &self,
        mut read: impl FnMut(&dyn Table) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut applied = self.raft.watch_apply_progress();
        loop {
            if let Some(found) = self.read(&mut read)? {
                return Ok(found);
            }
            applied.changed().await.map_err(|_| self.no_majority())?;
        }
    }

    /// The payloads that rows name by `indexes`; `None` for one that has been released since.
    pub async fn payloads(&self, indexes: Vec<u64>) -> Result<Vec<Option<Bytes>>> {
        let payloads = load_payloads(&self.store, Holder::State, indexes).await;
        let payloads = payloads.map_err(|error| self.unreadable(&error))?;
        Ok(payloads.into_iter().map(|payload| Some(payload?.bytes().clone())).collect())
    }

    /// The same for parts of payloads.
    pub async fn excerpts(&self, excerpts: Vec<Excerpt>) -> Result<Vec<Option<Bytes>>> {
        if let Some(cached) = self.store.cached_excerpts(&excerpts) {
            return Ok(cached.into_iter().map(Some).collect());
        }
        let store = Arc::clone(&self.store);
        blocking(move || store.excerpts(&excerpts)).await.map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        tracing::error!(shard = %self.id, %error, "cannot read stored data");
        let message = format!("node {} cannot read its copy of the data", self.config.node);
        Error::new(ErrorKind::StorageFault, message)
    }

    /// Changes after each `effect`, and when [`Self::require_in_touch`] starts to fail.
    pub fn watch(&self, effect: Effect) -> watch::Receiver<()> {
        self.watchers.watch(effect)
    }

    /// Fails if waiting here for news would be in vain, since others may have moved on.
    pub fn require_in_touch(&self) -> Result<()> {
        if self.is_cut_off.load(Ordering::Acquire) { Err(self.no_majority()) } else { Ok(()) }
    }
}
