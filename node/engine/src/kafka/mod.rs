//! The coordinator of Kafka's consumer groups.
//!
//! Such a group spans hubs, and its members deal out the partitions themselves. The coordinator only
//! gathers them into generations and passes on what they say. Its state is replicated, so any node
//! serves a group, and members that lose their node carry on through another.
//!
//! ```text
//! Empty ─▶ Joining ─▶ Syncing ─▶ Stable
//!   ▲        │ ▲         │         │
//!   └────────┘ └─────────┴─────────┘  a member comes, goes or changes
//! ```
//!
//! The offsets that it commits are the checkpoints of each hub's [group](crate::groups) of that name.
//!
//! # Invariants
//!
//! - A generation begins only when every member has asked for it, or has been removed.
//! - The members have a protocol in common.
//! - A group's one timer is due no later than anything that can happen to it unasked.

mod change;
mod command;
mod join;
mod read;
mod rows;
mod time;

use std::time::Duration;

use tercet_model::{GroupName, partition_for_key};

pub(crate) use self::change::apply;
pub use self::command::{Action, Allotment, Applicant, Command, MemberId, Objection, Standing};
pub use self::read::{Generation, assignment, describe, generation, groups, next_expired, scope};
pub use self::rows::{Description, Group, Member, Papers, Phase};
pub(crate) use self::time::on_due;
use crate::Effect;

/// On one shard.
pub const MAX_GROUPS: u64 = 10_000;
/// That one group's members read, and also those in which it has offsets.
pub const MAX_HUBS: usize = 1000;
/// What the members of one group say of themselves when they join.
pub const MAX_GROUP_BYTES: usize = 4 << 20;
/// How long a group without members keeps its offsets.
pub const OFFSET_RETENTION: Duration = Duration::from_hours(7 * 24);
/// How long one that has no offsets either is remembered.
const EMPTY_RETENTION: Duration = Duration::from_mins(10);

impl Effect {
    /// Wakes the members that wait for a phase of the group to end.
    pub fn kafka_group_changed(name: &GroupName) -> Self {
        Self::KafkaGroupChanged(partition_for_key(&name.folded(), u32::MAX))
    }
}
