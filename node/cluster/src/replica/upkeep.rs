//! Each replica's housekeeping: when to checkpoint the state, and how far to purge the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::{Instant as _, LogIdOptionExt};
use tokio::time::{Instant, sleep};

use super::Replica;
use crate::peer::wire::Room;
use crate::raft::{Metrics, ReplicaId, blocking};

const ROUND: Duration = Duration::from_millis(250);
/// Bounds what a restart replays, and what the log holds in memory.
const CHECKPOINT_WEIGHT: u64 = 128 << 20;
const CHECKPOINT_AFTER: Duration = Duration::from_secs(30);
/// Applies instead while there is disk space to win back.
const CHECKPOINT_FOR_SPACE_AFTER: Duration = Duration::from_secs(2);
/// Entries stay for this many rounds after they are applied, so that a new leader can bring a
/// slightly slower follower along without a snapshot.
const ROUNDS_KEPT: usize = 12;
/// A follower that is behind but answers gets this many times the budget. It needs all that is
/// written while a snapshot travels, or it would need another.
const CATCHING_UP_FACTOR: u64 = 4;
/// Long enough for the others to elect a leader.
const HUSH: Duration = Duration::from_millis(2500);
/// Well over the time that an election takes.
pub(crate) const CUT_OFF_AFTER: Duration = Duration::from_secs(4);

/// Returns only with the fault that has stopped the replica.
pub(super) async fn run(replica: &Replica) -> String {
    let now = Instant::now();
    let mut upkeep = Upkeep {
        replica,
        last_checkpoint: now,
        last_contact: now,
        last_term_led: None,
        led_since: now,
        room: Room::Ample,
        applied: VecDeque::new(),
    };
    loop {
        sleep(ROUND).await;
        if let Err(fault) = upkeep.round().await {
            return fault.to_string();
        }
    }
}

struct Upkeep<'a> {
    replica: &'a Replica,
    last_checkpoint: Instant,
    last_contact: Instant,
    last_term_led: Option<u64>,
    led_since: Instant,
    room: Room,
    /// How many entries had been applied in each of the last rounds, oldest first.
    applied: VecDeque<u64>,
}

impl Upkeep<'_> {
    async fn round(&mut self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let Replica { raft, store, .. } = self.replica;
        let (store, now) = (Arc::clone(store), Instant::now());
        let has_garbage = blocking(move || store.maintain(now.into_std())).await?;

        let metrics = self.replica.metrics();
        metrics.running_state.clone()?;
        self.note_contact(&metrics);
        self.note_leader(&metrics);
        self.hush_if_unheard(&metrics);
        let is_short = self.note_room(&metrics);
        if self.is_checkpoint_due(&metrics, has_garbage || is_short) {
            self.last_checkpoint = now;
            raft.trigger().snapshot().await?;
        }
        let first_kept = self.first_entry_to_keep(&metrics);
        self.replica.first_kept.store(first_kept, Ordering::Relaxed);
        if first_kept > metrics.purged.next_index() {
            raft.trigger().purge_log(first_kept - 1).await?;
        }
        Ok(())
    }

    fn is_checkpoint_due(&self, metrics: &Metrics, has_garbage: bool) -> bool {
        let patience = if has_garbage { CHECKPOINT_FOR_SPACE_AFTER } else { CHECKPOINT_AFTER };
        let weight = self.replica.store.log().weight_from(metrics.snapshot.next_index());
        let max_weight = CHECKPOINT_WEIGHT.min(self.replica.config.catch_up_size);
        metrics.last_applied > metrics.snapshot
            && (weight >= max_weight || self.last_checkpoint.elapsed() >= patience)
    }

    fn first_entry_to_keep(&mut self, metrics: &Metrics) -> u64 {
        self.applied.push_back(metrics.last_applied.next_index());
        let recent = if self.applied.len() > ROUNDS_KEPT { self.applied.pop_front() } else { None };
        let answers = |id: &ReplicaId| self.replica.hears(*id, CUT_OFF_AFTER);
        // A full disk keeps nothing for a follower that is down. A full follower needs a snapshot,
        // which frees before it fills.
        let is_awaited = |id: &ReplicaId| {
            (self.room == Room::Ample || answers(id))
                && !self.replica.rooms.leaves_behind(self.replica.room_of(*id))
        };
        let followers = || metrics.replication.iter().flatten().filter(|(id, _)| is_awaited(id));
        let wanted = followers()
            .map(|(_, matched)| matched.next_index())
            .fold(recent.unwrap_or(0), u64::min);
        let all_answer = metrics.heartbeat.is_some() && followers().all(|(id, _)| answers(id));
        let budget = self.replica.config.catch_up_size.saturating_mul(if all_answer {
            CATCHING_UP_FACTOR
        } else {
            1
        });
        let over_budget = self.replica.store.log().last_over(budget);
        let affordable = over_budget.map_or(0, |index| index + 1);
        wanted.max(affordable).min(metrics.snapshot.next_index())
    }

    /// Says whether any voter is known to be short of room.
    fn note_room(&mut self, metrics: &Metrics) -> bool {
        let Replica { rooms, watchers, .. } = self.replica;
        if std::mem::replace(&mut self.room, rooms.own()) != self.room {
            // Its readers may have to turn to the leader, or back.
            watchers.wake_all();
        }
        if !metrics.state.is_leader() {
            return self.room > Room::Ample;
        }
        rooms.set_needs_all(self.replica.majority_room(metrics) >= Room::Spent);
        metrics.membership_config.voter_ids().any(|id| self.replica.room_of(id) > Room::Ample)
    }

    fn note_leader(&mut self, metrics: &Metrics) {
        let term = metrics.current_term;
        if metrics.state.is_leader() && self.last_term_led.replace(term) != Some(term) {
            tracing::info!(shard = %self.replica.shard, term, "leading");
            self.led_since = Instant::now();
        }
    }

    /// A leader that hears nobody may still be heard, and would keep the others from electing one that
    /// works. So it falls silent, but not for good: it may be the only one that can lead.
    fn hush_if_unheard(&self, metrics: &Metrics) {
        let periods = self.last_contact.max(self.led_since).elapsed().div_duration_f64(HUSH);
        let is_hushed = metrics.state.is_leader() && periods as u64 % 2 == 1;
        self.replica.is_hushed.store(is_hushed, Ordering::Relaxed);
    }

    fn note_contact(&mut self, metrics: &Metrics) {
        let contact = if metrics.state.is_leader() {
            metrics.last_quorum_acked
        } else {
            metrics.last_leader_contact
        };
        let is_alone = metrics.membership_config.voter_ids().eq([self.replica.id]);
        if is_alone || contact.is_some_and(|at| at.elapsed() < 4 * ROUND) {
            self.last_contact = Instant::now();
        }
        let is_cut_off = self.last_contact.elapsed() >= CUT_OFF_AFTER;
        let was_cut_off = self.replica.is_cut_off.swap(is_cut_off, Ordering::AcqRel);
        if is_cut_off && !was_cut_off {
            tracing::warn!(shard = %self.replica.shard, "out of touch with the other nodes");
            self.replica.watchers.wake_all();
        }
    }
}
