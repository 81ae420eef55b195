//! Sending that keeps just ahead of a story's workers, while leaders die.

use std::sync::Arc;

use tercet_client::{BufferedSender, Message};
use tercet_tests::{Cluster, in_time};
use tokio::sync::watch;

/// How many messages are sent and not yet done.
const AHEAD: u64 = 60;
/// How many are sent around each kill.
const BURST: u64 = 4 * AHEAD;

/// The numbers of the messages that workers are done with, in the order reported.
#[derive(Clone, Default)]
pub(crate) struct Done(watch::Sender<Vec<u64>>);

impl Done {
    pub(crate) fn add(&self, numbers: impl IntoIterator<Item = u64>) {
        self.0.send_modify(|done| done.extend(numbers));
    }

    pub(crate) fn numbers(&self) -> Vec<u64> {
        self.0.borrow().clone()
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.borrow().len() as u64
    }

    pub(crate) async fn reaches(&self, count: u64) {
        let mut done = self.0.subscribe();
        let reached = done.wait_for(|done| done.len() as u64 >= count);
        in_time("messages to be handled", reached).await.unwrap();
    }

    /// Sends messages numbered from 0 in bursts, and in the middle of each kills the leader of one
    /// of `shards`. Returns how many there were, once the workers are done with as many.
    ///
    /// Needs a multi-threaded runtime, to keep sending while it waits for a process.
    pub(crate) async fn feed_while_leaders_die(
        &self,
        cluster: &Cluster,
        shards: &[u32],
        sender: BufferedSender,
        message: fn(u64) -> Message,
    ) -> u64 {
        let sender = Arc::new(sender);
        for (first, &shard) in (0..).step_by(BURST as usize).zip(shards) {
            let leader = cluster.leader_of(shard).await;
            let (sender, done) = (sender.clone(), self.clone());
            let sending = tokio::spawn(async move {
                for number in first..first + BURST {
                    done.reaches(number.saturating_sub(AHEAD)).await;
                    sender.send(&message(number)).await.unwrap();
                }
                sender.flush().await.unwrap();
            });
            self.reaches(first + AHEAD + 1).await;
            leader.kill();
            sending.await.unwrap();
            self.reaches(first + BURST).await;
            cluster.restart_all().await;
        }
        BURST * shards.len() as u64
    }
}
