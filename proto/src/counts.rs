//! What an entity holds, to and from its wire form.

use tercet_model::{Counts, MessageState, RedriveProgress, SessionInfo};

use crate::convert::same_variants;
use crate::v1::{self, counts};
use crate::{from_timestamp, to_timestamp};

same_variants!(MessageState, v1::MessageState: Active, Locked, Delayed, Deferred, Scheduled);

impl From<Counts> for v1::Counts {
    fn from(counts: Counts) -> Self {
        let redrive = |RedriveProgress { is_running, moved, skipped }| counts::Redrive {
            running: is_running,
            moved,
            skipped,
        };
        Self {
            active: counts.active,
            locked: counts.locked,
            delayed: counts.delayed,
            deferred: counts.deferred,
            scheduled: counts.scheduled,
            dead_letters: counts.dead_letters,
            transfer_dead_letters: counts.transfer_dead_letters,
            in_transfer: counts.in_transfer,
            sessions: counts.sessions,
            oldest_time: counts.oldest.map(to_timestamp),
            bytes: counts.bytes,
            unmatched: counts.unmatched,
            redrive: counts.redrive.map(redrive),
            webhook: counts.webhook.map(Into::into),
        }
    }
}

impl From<v1::Counts> for Counts {
    fn from(wire: v1::Counts) -> Self {
        let redrive = |counts::Redrive { running, moved, skipped }| RedriveProgress {
            is_running: running,
            moved,
            skipped,
        };
        Self {
            active: wire.active,
            locked: wire.locked,
            delayed: wire.delayed,
            deferred: wire.deferred,
            scheduled: wire.scheduled,
            dead_letters: wire.dead_letters,
            transfer_dead_letters: wire.transfer_dead_letters,
            in_transfer: wire.in_transfer,
            sessions: wire.sessions,
            oldest: wire.oldest_time.map(from_timestamp),
            bytes: wire.bytes,
            unmatched: wire.unmatched,
            redrive: wire.redrive.map(redrive),
            webhook: wire.webhook.map(Into::into),
        }
    }
}

impl From<SessionInfo> for v1::SessionInfo {
    fn from(session: SessionInfo) -> Self {
        let (holder, locked_until) = session.holder.unzip();
        Self {
            id: session.id,
            messages: session.messages,
            oldest_time: session.oldest.map(to_timestamp),
            holder,
            locked_until: locked_until.map(to_timestamp),
            delayed_until: session.delayed_until.map(to_timestamp),
            state_bytes: session.state_bytes,
            state_update_time: session.state_updated.map(to_timestamp),
        }
    }
}

impl From<v1::SessionInfo> for SessionInfo {
    fn from(wire: v1::SessionInfo) -> Self {
        Self {
            id: wire.id,
            messages: wire.messages,
            oldest: wire.oldest_time.map(from_timestamp),
            holder: wire.holder.zip(wire.locked_until.map(from_timestamp)),
            delayed_until: wire.delayed_until.map(from_timestamp),
            state_bytes: wire.state_bytes,
            state_updated: wire.state_update_time.map(from_timestamp),
        }
    }
}
