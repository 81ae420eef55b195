//! Decides, round by round, how fast a shard may take batches. Rates are in bytes a second. No I/O.

use std::collections::{BTreeMap, VecDeque};

use crate::raft::ReplicaId;

/// A follower's pace is judged over this many rounds, in each of which it must have moved.
const ROUNDS_JUDGED: usize = 3;
/// A follower that is slower than this, or than this part of the senders, counts as hung.
const MIN_PACE: u64 = 1 << 20;
const MAX_SLOWDOWN: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Current,
    Behind,
    FarBehind,
}

pub(super) struct Observation {
    pub follower: ReplicaId,
    pub standing: Standing,
    pub rate: u64,
}

#[derive(Default)]
pub(super) struct Governor {
    /// The latest rates of each follower that has been far behind, and not current since.
    laggards: BTreeMap<ReplicaId, VecDeque<u64>>,
    /// What the senders wrote when they were last free.
    demand: u64,
    /// What the last round called for.
    called_for: Option<u64>,
    limit: Option<u64>,
}

impl Governor {
    /// The limit for the next round: three quarters of the pace of the slowest laggard that moves.
    pub(super) fn round(
        &mut self,
        admitted: u64,
        observations: impl Iterator<Item = Observation>,
    ) -> Option<u64> {
        if self.limit.is_none() {
            self.demand = admitted;
        }
        let mut before = std::mem::take(&mut self.laggards);
        for Observation { follower, standing, rate } in observations {
            let mut rates = match (standing, before.remove(&follower)) {
                (Standing::Current, _) | (Standing::Behind, None) => continue,
                (_, rates) => rates.unwrap_or_default(),
            };
            rates.push_front(rate);
            rates.truncate(ROUNDS_JUDGED);
            self.laggards.insert(follower, rates);
        }
        let least = MIN_PACE.max(self.demand / MAX_SLOWDOWN);
        let moving =
            self.laggards.values().filter(|it| it.len() == ROUNDS_JUDGED && !it.contains(&0));
        let paces = moving.map(|rates| rates.iter().sum::<u64>() / ROUNDS_JUDGED as u64);
        let called_for = paces.filter(|&pace| pace >= least).min().map(|pace| pace / 4 * 3);
        // A limit lasts a round longer, so that a new replica is seen to keep up and gets its vote.
        self.limit = called_for.or(std::mem::replace(&mut self.called_for, called_for));
        self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each second, the mebibytes that senders who want 100 write, and those that a follower
    /// with the given pace then lacks. It starts with 500 to catch up on.
    fn run(seconds: u32, pace: impl Fn(u32) -> u64) -> Vec<(u64, u64)> {
        let (mut governor, mut limit, mut lag) = (Governor::default(), None::<u64>, 500);
        let second = |second| {
            let written = limit.map_or(100, |limit| (limit >> 20).min(100));
            let taken = pace(second).min(lag + written);
            lag = lag + written - taken;
            let standing = match lag {
                0 => Standing::Current,
                1..128 => Standing::Behind,
                _ => Standing::FarBehind,
            };
            let observation = Observation { follower: ReplicaId(1), standing, rate: taken << 20 };
            limit = governor.round(written << 20, [observation].into_iter());
            (written, lag)
        };
        (0..seconds).map(second).collect()
    }

    #[test]
    fn a_follower_with_a_quarter_of_the_senders_pace_catches_up_again_and_again() {
        for pace in 25..100 {
            let seconds = run(600, |_| pace);
            assert!(seconds[300..].iter().any(|&(_, lag)| lag == 0), "at {pace}");
            assert!(seconds.iter().all(|&(written, _)| written >= pace * 3 / 4), "at {pace}");
        }
    }

    #[test]
    fn one_that_is_dead_or_crawls_or_gains_quickly_slows_nobody() {
        for pace in [0, 1, 24, 134, 500] {
            assert!(run(60, |_| pace).iter().all(|&(written, _)| written == 100), "at {pace}");
        }
    }

    #[test]
    fn one_that_hangs_while_catching_up_frees_the_senders() {
        let written = run(13, |second| if second < 10 { 40 } else { 0 });
        assert_eq!(written[9..].iter().map(|it| it.0).collect::<Vec<_>>(), [30, 30, 30, 100]);
    }
}
