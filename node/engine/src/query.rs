//! The reads that serve clients. The node that takes a request may hold no replica of the shard, so
//! each has a form in which it can travel to one that does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use minicbor::bytes::ByteVec;
use tercet_model::{
    Counts, Error, GroupName, HubId, HubName, Lag, LockId, Offset, PartitionId, PartitionInfo,
    Position, ProducerSequence, Result, SequenceNumber, SessionInfo, ShardId, SubQueue, Timestamp,
};

use crate::blobs::{self, Conditions, Found, Listing, Outcome, Target};
use crate::bodies::{self, Body, Piece};
use crate::groups::{self, Assignment, GroupKey, Member, ReaderStream, Seats};
use crate::hubs::capture::{self, Fault};
use crate::hubs::{self, ReadPlan};
use crate::kafka::{self, Description, Generation, MemberId, Objection, Standing};
use crate::queues::{self, Peek, QueueKey, Receiver, Run, SessionRef, SessionState};
use crate::{Reply, Table, decode, encode, outbox};

/// A read that gives a `T`.
#[must_use]
#[derive(Clone)]
pub struct Query<Arguments, T> {
    /// What other nodes know it by.
    pub name: &'static str,
    pub arguments: Arguments,
    read: fn(&dyn Table, Arguments) -> Result<T>,
}

impl<Arguments, T> Query<Arguments, T> {
    pub fn answer(self, table: &dyn Table) -> Result<T> {
        (self.read)(table, self.arguments)
    }
}

/// Defines a function that makes each [`Query`], and [`answer`].
macro_rules! queries {
    ($table:ident; $(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty $read:block
    )*) => {
        $(
            $(#[$doc])*
            pub fn $name($($argument: $type),*) -> Query<($($type,)*), $answer> {
                let read = |$table: &dyn Table, ($($argument,)*): ($($type,)*)| -> Result<$answer> { $read };
                Query { name: stringify!($name), arguments: ($($argument,)*), read }
            }
        )*

        /// The encoded answer to a query that came as its name and its encoded arguments.
        pub fn answer(table: &dyn Table, name: &str, arguments: &[u8]) -> Result<Vec<u8>> {
            match name {
                $(stringify!($name) => {
                    let ($($argument,)*): ($($type,)*) = decode(arguments)?;
                    Ok(encode(&$name($($argument),*).answer(table)?))
                })*
                _ => Err(Error::unavailable(format!("this node is too old for the read {name}"))),
            }
        }
    };
}

/// Runs, and the number with which the next page starts.
type Page = (Vec<Run>, Option<SequenceNumber>);

queries! {
    table;

    fn clock() -> Timestamp {
        crate::clock(table)
    }

    fn recall(scope: Option<QueueKey>, request: ProducerSequence) -> Option<Reply> {
        crate::recall(table, scope, request)
    }

    fn has_arrived(source: ShardId, parcel: u64) -> bool {
        outbox::has_arrived(table, source, parcel)
    }

    fn blob(target: Target, conditions: Conditions, with_body: bool, now: Timestamp) -> Outcome<Found> {
        blobs::find(table, &target, &conditions, with_body, now)
    }

    fn blobs(listing: Listing, now: Timestamp) -> Outcome<blobs::Page> {
        blobs::list(table, &listing, now)
    }

    fn blob_checkpoints(hub: HubName, group: GroupName, since: Timestamp) -> BTreeMap<PartitionId, Offset> {
        blobs::checkpoints(table, &hub, &group, since)
    }

    fn offsets(hub: HubId, id: PartitionId) -> Range<Offset> {
        hubs::offsets(table, hub, id)
    }

    /// The offset at `position`, and the partition's end.
    fn resolve(hub: HubId, id: PartitionId, position: Position) -> (Offset, Offset) {
        Ok((hubs::resolve(table, hub, id, position)?, hubs::offsets(table, hub, id)?.end))
    }

    /// The lag of a reader that comes to `next`, and the partition's end.
    fn lag(hub: HubId, id: PartitionId, next: Offset, now: Timestamp) -> (Lag, Offset) {
        Ok((hubs::lag(table, hub, id, next, now)?, hubs::offsets(table, hub, id)?.end))
    }

    fn plan_read(hub: HubId, id: PartitionId, wanted: Range<Offset>, max_bytes: u64) -> ReadPlan {
        hubs::plan_read(table, hub, id, wanted, max_bytes)
    }

    fn partition_info(hub: HubId, id: PartitionId, now: Timestamp) -> PartitionInfo {
        hubs::partition_info(table, hub, id, now)
    }

    fn has_stored(hub: HubId, id: PartitionId, count: u32, batch: ProducerSequence) -> bool {
        hubs::has_stored(table, hub, id, count, batch)
    }

    fn last_sequence(hub: HubId, id: PartitionId, producer: u64) -> Option<u64> {
        Ok(crate::keys::producer(hub, id, producer).get(table)?.and_then(|recent| recent.last_sequence()))
    }

    /// A fault of each of the first hubs whose capture fails.
    fn capture_faults(limit: usize) -> Vec<Fault> {
        let mut faults = Vec::<Fault>::new();
        while faults.len() < limit {
            let first = HubId(faults.last().map_or(0, |fault| fault.hub_id.0 + 1));
            let Some(fault) = capture::next_fault(table, first)? else { break };
            faults.push(fault);
        }
        Ok(faults)
    }

    fn checkpoint(group: GroupKey, id: PartitionId) -> Option<Offset> {
        groups::checkpoint(table, group, id)
    }

    fn first_checkpoint(group: GroupKey, id: PartitionId) -> Option<Offset> {
        groups::first_checkpoint(table, group, id)
    }

    fn assignment(group: GroupKey, member: u64) -> Assignment {
        groups::assignment(table, group, member)
    }

    /// The members, and the owner of each partition that has one.
    fn members(group: GroupKey) -> (Vec<Member>, Vec<(PartitionId, u64)>) {
        Ok((groups::members(table, group)?, groups::owners(table, group)?))
    }

    fn seats(group: GroupKey, id: PartitionId) -> Seats {
        groups::seats(table, group, id)
    }

    fn require_attached(group: GroupKey, stream: ReaderStream) -> () {
        groups::require_attached(table, group, stream)
    }

    /// What the reader's checkpoints of the partition must name.
    fn reader_epoch(group: GroupKey, id: PartitionId, stream: ReaderStream) -> u64 {
        // Otherwise it may be the epoch of a reader that has evicted this one.
        groups::require_attached(table, group, stream)?;
        groups::reader_epoch(table, group, id)
    }

    fn committed(group: GroupKey, id: PartitionId) -> Option<(Offset, Option<String>)> {
        groups::committed(table, group, id)
    }

    fn first_stamped_since(hub: HubId, id: PartitionId, time: Timestamp) -> Offset {
        hubs::first_stamped_since(table, hub, id, time)
    }

    fn kafka_generation(group: GroupName, member: MemberId) -> Result<Option<Generation>, Objection> {
        kafka::generation(table, &group, member)
    }

    fn kafka_assignment(group: GroupName, standing: Standing) -> Result<Option<ByteVec>, Objection> {
        kafka::assignment(table, &group, &standing)
    }

    fn kafka_scope(group: GroupName) -> BTreeSet<Option<String>> {
        kafka::scope(table, &group)
    }

    fn kafka_group(group: GroupName) -> Option<Description> {
        kafka::describe(table, &group)
    }

    fn kafka_groups() -> Vec<kafka::Group> {
        kafka::groups(table)
    }

    /// `counts` with those of one more partition.
    fn add_counts(key: QueueKey, with_age: bool, counts: Counts) -> Counts {
        let mut counts = counts;
        queues::add_counts(table, key, with_age, &mut counts).map(|()| counts)
    }

    fn require_room(key: QueueKey, bytes: u64, elsewhere: u64) -> () {
        queues::require_room(table, key, bytes, elsewhere)
    }

    fn receivable(key: QueueKey, from: SubQueue, session: Option<SessionRef>, now: Timestamp) -> u64 {
        queues::receivable(table, key, from, session.as_ref(), now)
    }

    fn undelivered(
        queue: (QueueKey, SubQueue),
        session: Option<String>,
        arrived: (Receiver, LockId),
        from: SequenceNumber
    ) -> Page {
        queues::undelivered(table, queue, session.as_deref(), arrived, from)
    }

    /// Those of the `messages` that `lock` still holds.
    fn locked(key: QueueKey, from: SubQueue, lock: LockId, messages: Vec<Range<u64>>) -> Vec<Run> {
        let mut runs = Vec::with_capacity(messages.len());
        for wanted in &messages {
            let found = queues::runs_in(table, key, from, wanted)?.into_iter();
            let held = found.filter(|run| run.is_held_by(lock));
            runs.extend(held.filter_map(|run| run.within(wanted)));
        }
        Ok(runs)
    }

    /// Where each so many items from a first one on lie; `None` where any has been released.
    fn locate(wanted: Vec<(Body, u64)>) -> Vec<Option<Vec<Piece>>> {
        wanted.into_iter().map(|(first, count)| bodies::locate(table, first, count)?.collect()).collect()
    }

    fn peek(key: QueueKey, wanted: Peek) -> Page {
        queues::peek(table, key, &wanted)
    }

    fn may_redrive(key: QueueKey, id: u64) -> () {
        queues::may_redrive(table, key, id)
    }

    fn sessions(key: QueueKey, first: String, limit: usize) -> Vec<SessionInfo> {
        queues::sessions(table, key, &first, limit)
    }

    fn free_sessions(key: QueueKey) -> u64 {
        queues::free_sessions(table, key)
    }

    fn session_state(key: QueueKey, session: SessionRef, now: Timestamp) -> Option<SessionState> {
        queues::session_state(table, key, &session, now)
    }
}
