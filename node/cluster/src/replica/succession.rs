//! Elects a leader at once when the last one's process has died.
//!
//! A dead process resets its connections. A follower that sees its stream of entries end or misses
//! heartbeats, and then cannot reach the leader, gives up the lease that it had granted and asks for
//! trial votes. Another follower grants one only once it has done the same, so a single broken link
//! unseats nobody. No read relies on a lease, so a mistake here costs an election at most.

use std::convert::Infallible;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Replica;
use crate::raft::{LEASE, Vote};

const OVERDUE: Duration = Duration::from_millis(200);
/// Voters take turns this far apart, so that they seldom stand against each other.
const TURN: Duration = Duration::from_millis(4);
/// Each pause is twice the last. Then the election timeout takes over.
const TRIALS: u32 = 7;

/// Lives as long as a stream of entries from a leader.
pub(crate) struct Lifeline(Arc<Notify>);

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Replica {
    pub(crate) fn lifeline(&self) -> Lifeline {
        Lifeline(Arc::clone(&self.stream_ended))
    }

    pub(super) async fn watch_the_leader(&self) -> Infallible {
        loop {
            tokio::select! {
                () = self.stream_ended.notified() => {}
                () = self.misses_heartbeats() => {}
            }
            let vote = self.metrics().vote;
            let leader = vote.leader_id.node_id;
            if vote.committed && leader != self.id && self.votes() {
                // Only a failure of the transport has a source. A leader that answers, or is silent,
                // is left to the election timeout.
                let asked = self.peers.read_index(self.shard, leader).await;
                if asked.is_err_and(|status| status.source().is_some()) {
                    self.succeed(vote).await;
                }
            }
        }
    }

    /// An idle leader opens no stream to a follower that has restarted.
    async fn misses_heartbeats(&self) {
        let server = self.raft.server_metrics();
        let silence = || Some(server.borrow_watched().last_leader_contact?.elapsed());
        loop {
            sleep(OVERDUE).await;
            if silence().is_some_and(|silence| (OVERDUE..LEASE).contains(&silence)) {
                return;
            }
        }
    }

    /// Ends when the replica has moved on from the vote of the `dead` leader.
    async fn succeed(&self, dead: Vote) -> Option<()> {
        tracing::info!(shard = %self.shard, "the leader is gone; calling an election");
        // A hand-over to another replica only lifts the lease.
        let lift_lease = TransferLeaderRequest::new(dead, dead.leader_id.node_id, None);
        self.raft.handle_transfer_leader(lift_lease).await.ok()?.ok()?;
        let turns =
            self.metrics().membership_config.voter_ids().filter(|&it| it <= self.id).count();
        for trial in 0..TRIALS {
            sleep(TURN * (turns as u32 + (1 << trial) - 1)).await;
            // The metrics lag while a vote is being synced.
            let vote = self.raft.with_raft_state(|state| *state.vote_ref()).await.ok()?;
            if vote != dead || !self.raft.runtime_config().is_elect_enabled() {
                break;
            }
            self.raft.trigger().elect(true).await.ok()?;
        }
        Some(())
    }
}
