//! The consumer group: members that come and go, and onlookers who read its checkpoints.

use futures::FutureExt;
use tercet_client::{Error, ErrorKind, Partition, ProcessorOptions, Received, Result, limits};

use super::actor::Actor;
use super::readers::sightings;
use crate::OperationId;
use crate::history::{Effect, Fact, Register, Resource, Witness};
use crate::layout::{GROUP, Place};

/// How long a member stays, on average.
const PACES_AS_MEMBER: u32 = 100;
const PACES_BETWEEN_INSPECTIONS: u32 = 2;

impl Actor {
    pub(super) async fn keep_taking_part(mut self) {
        loop {
            let turn = self.take_part().await;
            self.recover(turn).await;
        }
    }

    async fn take_part(&mut self) -> Result<()> {
        let lock = self.stage.options.bounds.lock;
        let session_timeout = (2 * lock).max(*limits::SESSION_TIMEOUTS.start());
        let options =
            ProcessorOptions { session_timeout, heartbeat_thread: false, ..Default::default() };
        let processor = self.client.processor(&self.name_of(Place::Events), GROUP, options).await?;
        let mut timer = self.fork();
        processor.run(|partition| self.fork().own(partition), timer.pause(PACES_AS_MEMBER)).await
    }

    async fn own(mut self, mut partition: Partition) -> Result<()> {
        let (id, began) = (partition.id(), self.now());
        let (resource, register) = (Resource::Partition(id), Register::Checkpoint(id));
        let grant = self.record(began, [Fact::Acquire { resource, fence: partition.epoch() }]);
        let mut is_first = true;
        while let Some(received) = partition.next_batch().await? {
            if let Received::Data(batch) = &received
                && std::mem::take(&mut is_first)
            {
                self.record(began, [Fact::Read { register, value: batch.offsets().start }]);
            }
            let (mut next, mut value) = (Some(received), 0);
            while let Some(received) = next {
                value = received.end().1;
                let facts = sightings(received, Place::Events, Witness::Member(grant))?;
                self.record_as_owner(&partition, grant, facts);
                next = partition.next_batch().now_or_never().transpose()?.flatten();
            }
            let write = Fact::Write { register, value };
            self.checkpoint(&mut partition, [Fact::Use { grant, effect: Effect::Keep }, write])
                .await?;
            self.pause(1).await;
        }
        Ok(())
    }

    /// With the claim that the partition is still this member's, if the client says so.
    fn record_as_owner(&self, partition: &Partition, grant: OperationId, facts: Vec<Fact>) {
        let asked = self.now();
        let claim = (!partition.has_ended()).then_some(Fact::Use { grant, effect: Effect::Keep });
        self.record(asked, claim.into_iter().chain(facts));
    }

    async fn checkpoint(&mut self, partition: &mut Partition, facts: [Fact; 2]) -> Result<()> {
        let id = self.begin(facts);
        if self.transacts(4) {
            let transaction = self.transaction(id)?;
            return self.end(id, partition.commit(transaction).await);
        }
        // Whatever the error, the processor may yet save the mark.
        let saved = partition.checkpoint().await;
        let doubt = |error: Error| Error::new(ErrorKind::OutcomeUnknown, error.message());
        _ = self.end(id, saved.clone().map_err(doubt));
        saved
    }

    pub(super) async fn keep_reading_checkpoints(mut self) {
        loop {
            let turn = self.read_checkpoints().await;
            self.recover(turn.map(drop)).await;
            self.pause(PACES_BETWEEN_INSPECTIONS).await;
        }
    }

    /// Returns the group's lag.
    pub(super) async fn read_checkpoints(&self) -> Result<u64> {
        let start = self.now();
        let progress = self.client.group_progress(&self.name_of(Place::Events), GROUP).await?;
        let reads = progress.partitions.iter().map(|it| Fact::Read {
            register: Register::Checkpoint(it.partition),
            value: it.checkpoint.unwrap_or(0),
        });
        self.record(start, reads);
        Ok(progress.partitions.iter().map(|it| it.lag).sum())
    }
}
