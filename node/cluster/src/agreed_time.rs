//! The cluster's time, which a leader stamps into entries.
//!
//! Retention deletes by that time and locks expire by it, so no wrong clock may decide it. A node
//! takes it from the others when it starts, and from then on counts it by the monotonic clock. The
//! wall clocks only keep it from drifting. Greetings and votes are answered with a [`Reading`], so no
//! node leads before it has heard another's.

mod reckoning;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tercet_model::{NodeId, Timestamp};
use tokio::time::Instant;

use self::reckoning::{Epoch, Reckoning};
use crate::Clock;
use crate::peer::wire::Reading;

/// An answer that took longer says too little about the time.
const MAX_ROUND_TRIP: Duration = Duration::from_secs(1);

pub(crate) struct AgreedTime {
    own: Arc<dyn Clock>,
    started: Instant,
    reckoning: Mutex<Reckoning>,
}

impl AgreedTime {
    pub(crate) fn new(own: Arc<dyn Clock>) -> Self {
        Self { own, started: Instant::now(), reckoning: Mutex::default() }
    }

    pub(crate) fn now(&self) -> Timestamp {
        let (uptime, wall) = self.read();
        self.reckoning.lock().time(wall).after(uptime)
    }

    /// The time by which tokens expire, unless this node has only its own clock to go by so far.
    /// Clients sign by their clocks, which a cluster whose time has once run ahead would refuse.
    pub(crate) fn for_tokens(&self) -> Option<Timestamp> {
        let ((uptime, wall), reckoning) = (self.read(), self.reckoning.lock());
        let time = reckoning.time(wall).min(reckoning.median(wall));
        reckoning.is_informed().then(|| time.after(uptime))
    }

    /// For other nodes to [`hear`](Self::hear).
    pub(crate) fn reading(&self) -> Reading {
        let (uptime, wall) = self.read();
        let agreed = self.reckoning.lock().agreed().map(|agreed| agreed.after(uptime).0);
        Reading { wall: wall.after(uptime).0, agreed }
    }

    /// Takes in the answer to a call that was made at `asked`.
    pub(crate) fn hear(&self, node: NodeId, reading: Option<Reading>, asked: Instant) {
        if let Some(Reading { wall, agreed }) =
            reading.filter(|_| asked.elapsed() <= MAX_ROUND_TRIP)
        {
            let (uptime, own) = self.read();
            let epoch = |time| Epoch::of(Timestamp(time), uptime);
            let mut reckoning = self.reckoning.lock();
            reckoning.hear(node, epoch(wall), agreed.map(epoch), uptime);
            reckoning.review(own, uptime, false);
        }
    }

    /// Takes note of a time that was stamped before this node started.
    pub(crate) fn has_passed(&self, time: Timestamp) {
        self.reckoning.lock().rule_out_before(Epoch::of(time, self.read().0));
    }

    /// To be called every second or so. A node `is_alone` if it is the whole cluster.
    pub(crate) fn review(&self, is_alone: bool) {
        let (uptime, wall) = self.read();
        let mut reckoning = self.reckoning.lock();
        reckoning.review(wall, uptime, is_alone);
        if let Some(seconds_ahead) = reckoning.new_discord(wall) {
            tracing::warn!(
                seconds_ahead,
                "this node's clock differs from the cluster's time, and is ignored; set it, or if \
                 every clock is right, stop all nodes and then start them"
            );
        }
    }

    fn read(&self) -> (Duration, Epoch) {
        let uptime = self.started.elapsed() + self.own.time_asleep();
        (uptime, Epoch::of(self.own.now(), uptime))
    }
}
