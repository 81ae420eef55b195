//! What a queue, topic or subscription holds.

use minicbor::{Decode, Encode};

use crate::{Timestamp, WebhookHealth};

/// Where a message stands within its [`SubQueue`](crate::SubQueue).
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Encode,
    Decode,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[cbor(index_only)]
pub enum MessageState {
    /// Waits for a receiver.
    #[n(0)]
    Active,
    /// A receiver holds it.
    #[n(1)]
    Locked,
    /// Has failed, and waits for its retry.
    #[n(2)]
    Delayed,
    /// Waits to be received by its number.
    #[n(3)]
    Deferred,
    /// Waits for its time.
    #[n(4)]
    Scheduled,
}

impl MessageState {
    /// Every one.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

/// Messages by state, over all partitions. Each is in one of the counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Counts {
    #[n(0)]
    pub active: u64,
    #[n(1)]
    pub locked: u64,
    #[n(2)]
    pub delayed: u64,
    #[n(3)]
    pub deferred: u64,
    #[n(4)]
    pub scheduled: u64,
    #[n(5)]
    pub dead_letters: u64,
    #[n(6)]
    pub transfer_dead_letters: u64,
    /// On their way to the entity that this one forwards to.
    #[n(7)]
    pub in_transfer: u64,
    /// Those that have messages, state or a holder.
    #[n(8)]
    pub sessions: u64,
    /// When the oldest message in the main sub-queue was enqueued, scheduled ones aside.
    #[n(9)]
    pub oldest: Option<Timestamp>,
    /// A queue's or topic's stored messages and session states, each counted once.
    #[n(10)]
    pub bytes: u64,
    /// The messages so far that no subscription of a topic has taken, but for a catch-all.
    #[n(11)]
    pub unmatched: u64,
    /// The latest redrive.
    #[n(12)]
    pub redrive: Option<RedriveProgress>,
    /// Present for a subscription that has a webhook.
    #[n(13)]
    pub webhook: Option<WebhookHealth>,
}

/// How far a redrive has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct RedriveProgress {
    #[n(0)]
    pub is_running: bool,
    #[n(1)]
    pub moved: u64,
    /// Those that its filter did not take.
    #[n(2)]
    pub skipped: u64,
}

/// A session that has messages, state or a holder.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SessionInfo {
    #[n(0)]
    pub id: String,
    /// In any state.
    #[n(1)]
    pub messages: u64,
    /// When the first that is active or locked was enqueued.
    #[n(2)]
    pub oldest: Option<Timestamp>,
    /// The holder's name, and when its lock expires.
    #[n(3)]
    pub holder: Option<(String, Timestamp)>,
    /// It waits for a retry until then.
    #[n(4)]
    pub delayed_until: Option<Timestamp>,
    #[n(5)]
    pub state_bytes: Option<u32>,
    /// When its state was last set.
    #[n(6)]
    pub state_updated: Option<Timestamp>,
}
