//! Turns cursors into deliveries.
//!
//! A stream reads only when it is polled, so a slow reader costs a delivery or two.

use std::sync::Arc;

use async_stream::try_stream;
use futures::future::OptionFuture;
use futures::stream::{FuturesOrdered, FuturesUnordered};
use futures::{Stream, StreamExt};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Hub, Position, Result, Throughput};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Cursor, Delivery, PartitionRange};
use crate::groups::Seat;
use crate::observe::{Flow, Passage};
use crate::{Broker, EventRun, HubRef, deadline};

/// Reads that overlap the delivery before them keep the disk and the network busy together.
const READS_PER_STREAM: usize = 3;
/// A throttled stream delivers this often in a second, so that it flows evenly.
const THROTTLED_READS_PER_SECOND: u64 = 10;

pub(super) struct Reading {
    pub broker: Arc<Broker>,
    pub hub: Hub,
    /// Has seen no change since `hub` was read.
    pub hub_changes: watch::Receiver<()>,
    pub seat: Option<Seat>,
    pub follows_growth: bool,
}

enum Step {
    Read(Cursor),
    Deliver(Delivery),
    ReviewHub,
}

impl Reading {
    /// Takes the partitions that have events in turn, so that none starves another.
    pub(super) fn deliveries(
        mut self,
        mut opened: Vec<Cursor>,
    ) -> impl Stream<Item = Result<Delivery>> {
        try_stream! {
            let (mut waiting, mut reading) = (FuturesUnordered::new(), FuturesOrdered::new());
            let mut last = opened[0].empty_delivery();
            loop {
                for cursor in opened.drain(..) {
                    yield self.hand_out(cursor.empty_delivery(), &mut last);
                    if !cursor.wanted.is_empty() {
                        waiting.push(cursor.readable());
                    }
                }
                if waiting.is_empty() && reading.is_empty() {
                    break;
                }
                let full_reads = &self.broker.full_reads;
                let may_read = reading.is_empty()
                    || reading.len() < READS_PER_STREAM && full_reads.are_plenty();
                let step = tokio::select! {
                    biased;
                    Some(lost) = OptionFuture::from(self.seat.as_mut().map(Seat::lost)) => Err(lost),
                    _ = self.hub_changes.changed() => Ok(Step::ReviewHub),
                    Some(cursor) = waiting.next(), if may_read => cursor.map(Step::Read),
                    Some(delivery) = reading.next() => Result::map(delivery, Step::Deliver),
                };
                match step? {
                    Step::Read(mut cursor) => {
                        let read = cursor.advance(self.read_size()?, full_reads.allow());
                        reading.push_back(read.await?);
                        if !cursor.wanted.is_empty() {
                            waiting.push(cursor.readable());
                        }
                    }
                    Step::Deliver(delivery) => {
                        let bytes = delivery.runs.iter().map(|run| run.bytes.len()).sum();
                        self.broker.pace_delivery(&self.hub, bytes).await?;
                        for part in delivery.into_parts() {
                            yield self.hand_out(part, &mut last);
                        }
                    }
                    Step::ReviewHub => {
                        opened = self.review_hub().await?;
                        if opened.is_empty() && self.hub.partition_count > last.partition_count {
                            yield self.hand_out(last.emptied(), &mut last);
                        }
                    }
                }
            }
            OptionFuture::from(self.seat.map(Seat::give_up)).await;
        }
    }

    fn hand_out(&self, mut delivery: Delivery, last: &mut Delivery) -> Delivery {
        let began = Instant::now();
        delivery.partition_count = self.hub.partition_count;
        *last = delivery.emptied();
        for EventRun { offsets, encoding, bytes, .. } in &delivery.runs {
            let (entity, count) = (self.hub.name.as_str(), offsets.end - offsets.start);
            self.broker.observe(&Passage {
                flow: Flow::Out,
                entity,
                count,
                encoding: *encoding,
                bytes,
                began,
            });
        }
        delivery
    }

    fn read_size(&self) -> Result<u64> {
        let units = self.broker.effective_units(&self.hub)?.unwrap_or(u32::MAX);
        Ok(u64::from(units) * Throughput::BYTES_OUT / THROTTLED_READS_PER_SECOND)
    }

    /// Takes in the hub's new settings, and opens the partitions that it has gained if they are wanted.
    async fn review_hub(&mut self) -> Result<Vec<Cursor>> {
        let (broker, known, deadline) = (&self.broker, self.hub.partition_count, deadline());
        self.hub = broker.find(&HubRef::of(&self.hub))?;
        let (hub, count) = (&self.hub, self.hub.partition_count);
        if !self.follows_growth || count == known {
            return Ok(Vec::new());
        }
        broker.await_intents(hub.used_shards(), deadline).await?;
        if let Some(seat) = &self.seat {
            seat.attach((0..count).collect(), deadline).await?;
        }
        let (added, seat) = ((known..count).map(PartitionRange::whole), self.seat.as_ref());
        broker.open_cursors(hub, added.collect(), seat, Position::Offset(0), false, deadline).await
    }
}

impl Delivery {
    /// A compressed batch may hold more than was planned, and than a client takes in one message.
    fn into_parts(mut self) -> Vec<Self> {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for run in std::mem::take(&mut self.runs) {
            bytes += run.bytes.len();
            if let Some(last) = self.runs.last().filter(|_| bytes > MAX_BATCH_BYTES) {
                let (next_offset, rest) = (last.offsets.end, self.emptied());
                parts.push(Self { next_offset, ..std::mem::replace(&mut self, rest) });
                bytes = run.bytes.len();
            }
            self.runs.push(run);
        }
        parts.push(self);
        parts
    }

    /// One that says where this one has left the partition.
    fn emptied(&self) -> Self {
        Self { gap: 0..0, runs: Vec::new(), ..*self }
    }
}
