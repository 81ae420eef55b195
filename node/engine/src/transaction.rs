//! Several changes at once, or none. The inputs lie on this shard, and what is sent leaves through
//! the outbox.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, Offset, PartitionId, ProducerSequence, Result, Settlement, ShardId, SubQueue,
};

use crate::bodies::{self, Body, Layout};
use crate::context::Context;
use crate::outbox::{self, Parcel, Target};
use crate::queues::{Queue, QueueKey, Run, SessionRef, SessionState, Traits};
use crate::{Encoding, Reply, groups, requests, undo};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Transaction {
    #[n(0)]
    pub request: Option<ProducerSequence>,
    /// The entry's payload holds the items that the steps take, in their order.
    #[n(1)]
    pub layout: Layout,
    #[n(2)]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Step {
    #[n(0)]
    Settle(#[n(0)] QueueKey, #[n(1)] SubQueue, #[n(2)] Vec<Settlement>),
    /// Sets a state of this size, or clears it. Takes one item, unless the size is 0. The last number is
    /// what the other partitions hold.
    #[n(1)]
    SetState(#[n(0)] QueueKey, #[n(1)] SessionRef, #[n(2)] Option<u32>, #[n(3)] u64),
    /// Moves a group's checkpoints, if those that are named are at these offsets.
    #[n(2)]
    Advance(#[n(0)] groups::Command, #[n(1)] Vec<(PartitionId, Offset)>),
    /// Takes this many items.
    #[n(3)]
    Send(#[n(0)] ShardId, #[n(1)] Target, #[n(2)] Encoding, #[n(3)] u32),
}

/// Replies with the number of the last parcel for each shard.
pub(crate) fn apply(cx: &mut Context<'_>, transaction: Transaction) -> Result<Reply> {
    let Transaction { request, layout, steps } = transaction;
    requests::once(cx, None, request, |cx| {
        undo::on_refusal(cx, |cx| {
            bodies::store(cx, &layout, &vec![1; layout.lens.len()]);
            let mut progress = Progress {
                next: Body { bundle: cx.stamp.index, position: 0 },
                posted: BTreeMap::new(),
            };
            steps.into_iter().try_for_each(|step| progress.take(cx, step))?;
            Ok(Reply::Posted(progress.posted.into_iter().collect()))
        })
    })
}

struct Progress {
    next: Body,
    posted: BTreeMap<ShardId, u64>,
}

impl Progress {
    fn items(&mut self, count: u32) -> Body {
        let first = self.next;
        self.next.position += count;
        first
    }

    fn take(&mut self, cx: &mut Context<'_>, step: Step) -> Result<()> {
        match step {
            Step::Settle(key, sub_queue, settlements) => Queue::change(cx, key, |queue| {
                queue.settle(sub_queue, settlements)?.require_none_lost()
            }),
            Step::SetState(key, session, len, elsewhere) => {
                let (body, updated) = ((len > Some(0)).then(|| self.items(1)), cx.now());
                let state = len.map(|len| SessionState { body, len, updated });
                Queue::change(cx, key, |queue| queue.set_state(&session, state, elsewhere))
            }
            Step::Advance(mut command, expected) => {
                for (id, offset) in expected {
                    let found = groups::checkpoint(cx.table, command.group, id)?.unwrap_or(0);
                    if found != offset {
                        let message =
                            format!("the group is at {found} in partition {id}, not at {offset}");
                        return Err(Error::new(ErrorKind::Conflict, message));
                    }
                    command.waive_reader_epoch(cx.table, id)?;
                }
                groups::apply(cx.table, cx.stamp, command, cx.effects)
            }
            Step::Send(shard, target, encoding, count) => {
                if !self.posted.contains_key(&shard) {
                    outbox::require_room(cx.table, shard)?;
                }
                let runs = vec![Run::new(self.items(count), count, encoding, Traits::default())];
                self.posted.insert(
                    shard,
                    outbox::post(cx, shard, &Parcel { target, runs, origin: None })?,
                );
                Ok(())
            }
        }
    }
}
