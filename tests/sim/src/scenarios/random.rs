//! Faults at random, within what Tercet promises to survive.
//!
//! Any number of nodes may be down or cut off for a while. But only one, the *victim*, ever loses
//! its disk or has a wrong clock.

use std::time::Duration;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use tercet_model::NodeId;

use crate::fault::Fault::{self, *};
use crate::network::Host;
use crate::operator::Change;
use crate::os;
use crate::settings::one_of;
use crate::trial::Trial;

const STORM: Duration = Duration::from_secs(10);
const DAY: i64 = 86_400;

/// Whom a fault may involve.
#[derive(Clone, Copy)]
struct Cast {
    node: NodeId,
    other: NodeId,
    victim: NodeId,
}

impl Cast {
    /// The node and another host, in either order.
    fn ends(self) -> (Host, Host) {
        let (near, far) =
            (self.node.into(), one_of(&[self.other.into(), self.other.into(), Host::Clients]));
        one_of(&[(near, far), (far, near)])
    }
}

type Kind = fn(Cast) -> Fault;

/// Each harms one node only, or its links.
const LOCAL: &[Kind] = &[
    |cast| Killed(cast.node),
    |cast| Stopped(cast.node),
    |cast| PowerLoss(cast.node),
    |cast| Wiped(cast.victim),
    |cast| Paused(cast.node),
    |cast| ClockJump(cast.victim, one_of(&[-DAY, -10, 10, 30 * DAY])),
    |cast| StalledDisk(cast.node),
    |cast| FailedSync(cast.node),
    |cast| FullDisk(cast.node, one_of(&[0, 10, 40, 90])),
    |cast| Rot(cast.node),
    |cast| Unplugged(cast.node),
    |cast| Isolated(cast.node),
    |cast| Cut(cast.node, cast.other),
    |cast| {
        let (from, to) = cast.ends();
        OneWay(from, to)
    },
    |cast| {
        let (caller, callee) = cast.ends();
        Firewall(caller, callee)
    },
    |cast| Slow(cast.node.into(), Duration::from_millis(one_of(&[50, 300, 1500]))),
    |cast| Resets(cast.node.into()),
];

const GENERAL: &[Kind] = &[|_| Blackout, |_| Resets(Host::Clients)];

pub(super) fn either(trial: &mut Trial) {
    one_of(&[passing_faults, passing_faults, lasting_faults, changing_membership])(trial);
}

/// Adds nodes, and drains or removes some that they stand in for, so that three zones remain.
pub(super) fn changing_membership(trial: &mut Trial) {
    let mut changes = Vec::new();
    for _ in 0..rand::random_range(1..=2) {
        let new = trial.world.start_node();
        changes.push(Change::Add(new));
        let leaving = one_of(&[None, Some(new), Some(NodeId(new.0 - 3))]);
        changes.extend(leaving.map(one_of(&[Change::Drain, Change::Remove])));
    }
    if rand::random_ratio(1, 4) {
        changes.insert(rand::random_range(0..=changes.len()), Change::Shards(2));
    }
    trial.change(changes);
    passing_faults(trial);
}

pub(super) fn passing_faults(trial: &mut Trial) {
    let [victim, ..] = trial.nodes();
    storm(trial, victim, STORM);
}

/// Faults that heal hide a cluster that would never get past them. These stay, and spare a
/// connected majority.
pub(super) fn lasting_faults(trial: &mut Trial) {
    let [victim, others @ ..] = trial.nodes();
    storm(trial, victim, STORM.mul_f64(rand::random_range(0.0..0.5)));
    // A node that has dropped a torn write may need both others, until it has caught up.
    trial.expect_health();
    for _ in 0..rand::random_range(1..=3) {
        trial.inflict(match one_of(LOCAL)(Cast { node: victim, other: one_of(&others), victim }) {
            // A slow leader stays, and under a slower one the workload's locks expire unused.
            Slow(host, _) => Slow(host, Duration::from_millis(50)),
            fault => fault,
        });
    }
    trial.wait(rand::random_range(1.0..6.0));
    trial.expect_progress();
}

/// Draws a few kinds of fault and how often they strike, since a run with all of them at once
/// seldom gets far enough for any to matter.
fn storm(trial: &mut Trial, victim: NodeId, length: Duration) {
    let all = LOCAL.iter().chain(GENERAL).collect_vec();
    let kinds = all.sample(&mut rand::rng(), rand::random_range(1..=6)).collect_vec();
    let (mean_gap, most_at_once) = (one_of(&[0.3, 1.0, 2.0]), one_of(&[1, 2, 2, 4]));
    let (end, mut active) = (os::elapsed() + length, Vec::new());
    while os::elapsed() < end {
        if active.len() < most_at_once {
            let [node, other, _] = trial.nodes();
            let fault = one_of(&kinds)(Cast { node, other, victim });
            let lasts = one_of(&[0.1, 1.0, 3.0, 8.0]) * rand::random::<f64>();
            trial.inflict(fault);
            active.push((os::elapsed() + Duration::from_secs_f64(lasts), fault));
            active.sort_by_key(|&(until, _)| std::cmp::Reverse(until));
        }
        let next = os::elapsed() + Duration::from_secs_f64(rand::random_range(0.0..2.0) * mean_gap);
        while let Some((until, fault)) = active.pop_if(|(until, _)| *until <= next) {
            trial.world.wait(until.saturating_sub(os::elapsed()));
            trial.heal(fault);
        }
        trial.world.wait(next.saturating_sub(os::elapsed()));
    }
    active.into_iter().for_each(|(_, fault)| trial.heal(fault));
}
