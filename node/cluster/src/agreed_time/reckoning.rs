//! Which clocks to believe. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use tercet_model::{NodeId, Timestamp};

/// Clocks that are this close agree.
const TOLERANCE_MILLIS: u64 = 2000;
const FORGET_AFTER: Duration = Duration::from_secs(10);
/// When most wall clocks have disagreed with the time for this long, it starts to move towards them,
const HOLD: Duration = Duration::from_hours(1);
/// by a millisecond in each of these.
const SLEW_STEP: Duration = Duration::from_millis(100);

/// What a clock would have shown when this node's uptime was zero. It changes only if the clock
/// jumps or drifts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Epoch(i64);

impl Epoch {
    pub(super) fn of(time: Timestamp, uptime: Duration) -> Self {
        Self(time.0.cast_signed().saturating_sub(uptime.as_millis() as i64))
    }

    pub(super) fn after(self, uptime: Duration) -> Timestamp {
        Timestamp((uptime.as_millis() as u64).saturating_add_signed(self.0))
    }

    fn agrees_with(self, other: Self) -> bool {
        self.0.abs_diff(other.0) <= TOLERANCE_MILLIS
    }
}

struct Heard {
    wall: Epoch,
    agreed: Option<Epoch>,
    at: Duration,
}

#[derive(Default)]
pub(super) struct Reckoning {
    /// Unknown from the start until there is enough to go by.
    agreed: Option<Epoch>,
    /// A clock that is earlier is certainly wrong.
    floor: Option<Epoch>,
    heard: BTreeMap<NodeId, Heard>,
    /// The uptime from which the time may be moved towards wall clocks that disagree with it.
    slew_from: Option<Duration>,
    is_in_discord: bool,
}

impl Reckoning {
    pub(super) fn agreed(&self) -> Option<Epoch> {
        self.agreed
    }

    pub(super) fn is_informed(&self) -> bool {
        self.agreed.is_some() || !self.heard.is_empty()
    }

    /// While this node's `own` wall clock agrees, it is the better guide: the others' arrive late.
    pub(super) fn time(&self, own: Epoch) -> Epoch {
        let time = self.agreed.unwrap_or_else(|| self.guess(own));
        if own.agrees_with(time) { own } else { time }
    }

    /// Of the wall clocks. Of two in the middle, the nearer to the time.
    pub(super) fn median(&self, own: Epoch) -> Epoch {
        let (walls, time) = (self.walls(own), self.agreed.unwrap_or_else(|| self.guess(own)));
        let (earlier, later) = (walls[(walls.len() - 1) / 2], walls[walls.len() / 2]);
        std::cmp::min_by_key(earlier, later, |wall| wall.0.abs_diff(time.0))
    }

    /// The median of the wall clocks that can be right. Of two, the earlier deletes nothing early.
    fn guess(&self, own: Epoch) -> Epoch {
        let mut walls = self.walls(own);
        walls.retain(|&wall| self.floor.is_none_or(|it| wall >= it || wall.agrees_with(it)));
        let median = walls.get(walls.len().saturating_sub(1) / 2).copied();
        median.or(self.floor).expect("only a floor rules clocks out")
    }

    fn walls(&self, own: Epoch) -> Vec<Epoch> {
        self.heard.values().map(|heard| heard.wall).chain([own]).sorted().collect()
    }

    pub(super) fn rule_out_before(&mut self, floor: Epoch) {
        self.floor = self.floor.max(Some(floor));
    }

    pub(super) fn hear(&mut self, node: NodeId, wall: Epoch, agreed: Option<Epoch>, at: Duration) {
        self.heard.insert(node, Heard { wall, agreed, at });
    }

    pub(super) fn review(&mut self, own: Epoch, uptime: Duration, is_alone: bool) {
        // Until the time is known, an old reading may be all that outweighs this node's clock.
        if self.agreed.is_some() {
            self.heard.retain(|_, heard| uptime.saturating_sub(heard.at) < FORGET_AFTER);
        }
        let mut theirs = self.heard.values().filter_map(|heard| heard.agreed);
        let Some(agreed) = self.agreed else {
            let is_decided = match self.walls(own)[..] {
                [_] => is_alone,
                [first, second] => first.agrees_with(second),
                _ => true,
            };
            self.agreed = theirs.next().or_else(|| is_decided.then(|| self.guess(own)));
            return;
        };
        let median = self.median(own);
        // A node that was frozen with its monotonic clock finds the others' time borne out.
        if agreed.agrees_with(median) || theirs.any(|it| it.agrees_with(median)) {
            (self.agreed, self.slew_from) = (Some(median), None);
            return;
        }
        let slew_from = self.slew_from.get_or_insert(uptime + HOLD);
        let steps = uptime.saturating_sub(*slew_from).div_duration_f64(SLEW_STEP) as u32;
        *slew_from += SLEW_STEP * steps;
        let most = i64::from(steps);
        self.agreed = Some(Epoch(median.0.clamp(agreed.0 - most, agreed.0 + most)));
    }

    /// By how many seconds the `own` wall clock is ahead, if it has just come to disagree.
    pub(super) fn new_discord(&mut self, own: Epoch) -> Option<i64> {
        let ahead = own.0 - self.time(own).0;
        let was_in_discord = std::mem::replace(&mut self.is_in_discord, ahead != 0);
        (self.is_in_discord && !was_in_discord).then_some(ahead / 1000)
    }
}
