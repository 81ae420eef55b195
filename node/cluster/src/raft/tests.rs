//! openraft's storage suite, over the real store.

use std::io;
use std::sync::Arc;

use futures::Stream;
use openraft::StorageError;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf};
use tempfile::TempDir;
use tercet_store::{IncomingSnapshot, LocalDisk, MemoryBudget, Options, Store};

use super::{LogId, Machine, RaftLog, SnapshotData, StoredMembership, Types};

/// The suite hands one machine's snapshot straight to another. This adds the transfer in between.
struct WithTransfer(Machine, Arc<Store>);

impl RaftStateMachine<Types> for WithTransfer {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Machine;

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let SnapshotData::Outgoing(mut outgoing) = data else { panic!("not a sender's snapshot") };
        let mut incoming = IncomingSnapshot::begin(Arc::clone(&self.1))?.unwrap();
        let lacks_from = incoming.lacks_from()?;
        while let Some(chunk) = outgoing.next_chunk(lacks_from)? {
            incoming.add(chunk)?;
        }
        self.0.install_snapshot(meta, SnapshotData::Incoming(incoming)).await
    }

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> Machine {
        self.0.get_snapshot_builder().await
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        self.0.get_current_snapshot().await
    }
}

struct Builder;

impl StoreBuilder<Types, RaftLog, WithTransfer, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, RaftLog, WithTransfer), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        let options = Options {
            disk: Arc::new(LocalDisk),
            segment_size: 16 << 10,
            cache_bytes: 0,
            state_memory: MemoryBudget::new(8 << 20),
        };
        let store = Arc::new(Store::open(folder.path(), &options).unwrap());
        let machine = Machine::new(Arc::clone(&store), Arc::default());
        Ok((folder, RaftLog(Arc::clone(&store).into()), WithTransfer(machine, store)))
    }
}

#[tokio::test]
async fn the_store_passes_the_storage_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}
