//! The engine over the store, as openraft's state machine.
//!
//! A snapshot is not a file: building one makes the state durable, and sending one streams the
//! state as it then is.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tercet_engine::{Effect, Reply, Stamp};
use tercet_model::{ErrorKind, Result};
use tercet_store::{Applied, IncomingSnapshot, OutgoingSnapshot, Store};

use super::entry::encode_membership;
use super::table::Writer;
use super::{Entry, LogId, StoredMembership, Types, blocking, raft_id, snapshot_meta, stored_id};
use crate::shard::Watchers;

const TIME_SLICE: Duration = Duration::from_millis(1);

pub(crate) enum SnapshotData {
    Outgoing(OutgoingSnapshot),
    /// Received in full.
    Incoming(IncomingSnapshot),
}

type Snapshot = SnapshotOf<Types, SnapshotData>;

#[derive(Clone)]
pub(crate) struct Machine {
    store: Arc<Store>,
    watchers: Arc<Watchers>,
    membership: Bytes,
}

impl Machine {
    pub(crate) fn new(store: Arc<Store>, watchers: Arc<Watchers>) -> Self {
        Self { membership: store.applied().membership, store, watchers }
    }

    fn apply_entry(
        &mut self,
        entry: Entry,
        effects: &mut Vec<Effect>,
    ) -> io::Result<Result<Reply>> {
        let Entry { log_id, payload } = entry;
        let mut work = None;
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => {
                self.membership = encode_membership(&StoredMembership::new(Some(log_id), members));
            }
            EntryPayload::Normal(proposal) => work = Some(proposal.open()?),
        }
        self.store.apply(self.applied(Some(log_id)), |transaction| {
            let Some((version, now, command)) = work else { return Ok(Ok(Reply::Done)) };
            let stamp = Stamp { index: log_id.index, term: log_id.leader_id.term, now, version };
            match tercet_engine::apply(&mut Writer(transaction), stamp, command, effects) {
                Err(fault) if fault.kind() == ErrorKind::StorageFault => {
                    Err(io::Error::other(fault))
                }
                outcome => Ok(outcome),
            }
        })
    }

    fn applied(&self, last: Option<LogId>) -> Applied {
        Applied { last: last.map(stored_id), membership: self.membership.clone() }
    }
}

fn meta_of(applied: &Applied) -> io::Result<SnapshotMetaOf<Types>> {
    snapshot_meta(applied.last.map(raft_id), &applied.membership)
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let meta = meta_of(&self.store.applied())?;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut effects, mut since) = (Vec::new(), Instant::now());
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcome = self.apply_entry(entry, &mut effects)?;
            effects.drain(..).for_each(|effect| self.watchers.wake(effect));
            if let Some(responder) = responder {
                responder.send(outcome);
            }
            // A long replay or heavy commands must not starve the heartbeats on this thread.
            if since.elapsed() >= TIME_SLICE {
                tokio::task::yield_now().await;
                since = Instant::now();
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        snapshot: SnapshotData,
    ) -> io::Result<()> {
        let SnapshotData::Incoming(incoming) = snapshot else {
            return Err(io::Error::other("only a received snapshot can be installed"));
        };
        self.membership = encode_membership(&meta.last_membership);
        let applied = self.applied(meta.last_log_id);
        blocking(|| incoming.install(applied)).await?;
        self.watchers.wake_all();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        OutgoingSnapshot::new(Arc::clone(&self.store))?.map(described).transpose()
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = SnapshotData;

    /// openraft purges the log up to what this returns, so that must be durable.
    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let store = Arc::clone(&self.store);
        let durable = blocking(|| OutgoingSnapshot::of_checkpoint(store)).await?;
        described(durable.ok_or_else(|| io::Error::other("nothing has been applied yet"))?)
    }
}

fn described(snapshot: OutgoingSnapshot) -> io::Result<Snapshot> {
    Ok(Snapshot { meta: meta_of(snapshot.applied())?, snapshot: SnapshotData::Outgoing(snapshot) })
}
