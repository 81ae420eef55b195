//! A direct reader's place in its group, held for as long as its stream lasts.

use std::convert::Infallible;

use tercet_engine::groups::{Action, READER_TIMEOUT, ReaderStream};
use tercet_engine::{Effect, query};
use tercet_model::{Error, PartitionId, Result};
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::task::AbortOnDropHandle;

use super::ConsumerGroup;
use crate::{DirectReader, deadline};

pub(crate) struct Seat {
    group: ConsumerGroup,
    stream: ReaderStream,
    owner_level: Option<i64>,
    /// A task, since a reader that is slow to take its events still has its seat.
    keeper: AbortOnDropHandle<Error>,
    is_given_up: bool,
}

impl Seat {
    pub(crate) async fn take(
        group: ConsumerGroup,
        reader: &DirectReader,
        partitions: Vec<PartitionId>,
        deadline: Instant,
    ) -> Result<Self> {
        let id = reader.id.unwrap_or_else(rand::random);
        let stream = ReaderStream { reader: id, stream: rand::random() };
        let (seated, when_seated) = oneshot::channel();
        let keeper = AbortOnDropHandle::new(tokio::spawn({
            let group = group.clone();
            async move {
                _ = when_seated.await;
                let Err(lost) = keep(&group, stream).await;
                lost
            }
        }));
        // Made first, so that a caller who goes away in the meantime leaves no seat taken.
        let seat =
            Self { group, stream, owner_level: reader.owner_level, keeper, is_given_up: false };
        seat.attach(partitions, deadline).await?;
        _ = seated.send(());
        Ok(seat)
    }

    pub(crate) fn group(&self) -> &ConsumerGroup {
        &self.group
    }

    /// Makes these the partitions that it reads. When this returns, the group's shard has caught up
    /// on this node.
    pub(crate) async fn attach(
        &self,
        partitions: Vec<PartitionId>,
        deadline: Instant,
    ) -> Result<()> {
        let Self { stream, owner_level, .. } = *self;
        self.group.commit(Action::Attach { stream, partitions, owner_level }, deadline).await?;
        self.group.shard.catch_up(deadline).await
    }

    /// What the reader's checkpoints of `partition` must name.
    pub(crate) async fn epoch(&self, partition: PartitionId) -> Result<u64> {
        self.group.shard.ask(query::reader_epoch(self.group.key, partition, self.stream)).await
    }

    /// Why the stream must end, once it must.
    pub(crate) async fn lost(&mut self) -> Error {
        (&mut self.keeper).await.unwrap_or_else(|_| Error::unavailable("the node is stopping"))
    }

    /// Frees the seat before the reader learns that its stream has ended.
    pub(crate) async fn give_up(mut self) {
        _ = self.group.commit(Action::Detach(self.stream), deadline()).await;
        self.is_given_up = true;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if !self.is_given_up {
            let (group, stream) = (self.group.clone(), self.stream);
            // If this fails, the seat expires.
            tokio::spawn(async move { group.commit(Action::Detach(stream), deadline()).await });
        }
    }
}

async fn keep(group: &ConsumerGroup, stream: ReaderStream) -> Result<Infallible> {
    let period = READER_TIMEOUT / 3;
    let mut renewals = interval_at(Instant::now() + period, period);
    renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut changes = group.shard.watch(Effect::PlaceChanged(group.key.hub, stream.reader));
    loop {
        group.shard.ask(query::require_attached(group.key, stream)).await?;
        tokio::select! {
            _ = changes.changed() => {}
            _ = renewals.tick() => group.commit(Action::Renew(stream), deadline()).await?,
        }
    }
}
