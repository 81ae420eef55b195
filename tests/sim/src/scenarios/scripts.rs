//! Faults that have hurt comparable systems, or this one. The seed deals the roles.

use std::time::Duration;

use tercet_model::NodeId;

use super::{Scenario, leaders};
use crate::fault::Fault::{self, *};
use crate::network::Host::Clients;
use crate::operator::Change::*;
use crate::report;
use crate::trial::Trial;

const DAY: i64 = 86_400;

pub(super) const ALL: &[Scenario] = &[
    Scenario::new("no-faults", |trial| trial.wait(3.0)),
    Scenario::new("blackouts", blackouts),
    Scenario::new("forgotten-tail", forgotten_tail),
    Scenario::new("wiped-while-another-lags", wiped_while_another_lags),
    Scenario::new("crash-during-snapshot", crash_during_snapshot)
        .with(|settings| settings.catch_up_size = 1 << 10),
    Scenario::new("partial-partition", partial_partition),
    Scenario::new("one-way-partition", one_way_partition),
    Scenario::new("deaf-leaders", deaf_leaders),
    Scenario::new("lost-replies", lost_replies),
    Scenario::new("paused-leader", paused_leader),
    Scenario::new("slow-follower", slow_follower),
    Scenario::new("wrong-clock", wrong_clock),
    Scenario::new("failed-sync", failed_sync),
    Scenario::new("failed-sync-at-start", failed_sync_at_start),
    Scenario::new("stalled-disk", stalled_disk),
    Scenario::new("stalled-leader", leaders::stalled_leader),
    Scenario::new("quick-failover", leaders::quick_failover).with(leaders::quick_machines),
    Scenario::new("one-broken-link", leaders::one_broken_link).with(leaders::quick_machines),
    Scenario::new("all-clocks-jump", leaders::all_clocks_jump),
    Scenario::new("rot-everywhere", rot_everywhere),
    Scenario::new("one-full-disk", one_full_disk),
    Scenario::new("all-disks-nearly-full", all_disks_nearly_full),
    Scenario::new("rolling-restart", rolling_restart),
    Scenario::new("grow-and-shrink", grow_and_shrink).with(|settings| settings.founders = 1),
    Scenario::new("replace-a-dead-node", |trial| replace_a_node(trial, Wiped)),
    Scenario::new("replace-a-silent-node", |trial| replace_a_node(trial, Unplugged)),
];

fn blackouts(trial: &mut Trial) {
    for _ in 0..2 {
        trial.endure(Blackout, 0.2);
        trial.expect_progress();
    }
}

/// Only b and c have the latest entries. If b had confirmed any before its sync, a and b would now
/// agree on a log without them.
fn forgotten_tail(trial: &mut Trial) {
    let [a, b, c] = trial.nodes();
    trial.inflict(Isolated(a));
    trial.expect_progress();
    trial.inflict(PowerLoss(b));
    trial.inflict(Killed(c));
    trial.heal(Isolated(a));
    trial.heal(PowerLoss(b));
    trial.wait(4.0);
}

/// Only c has the latest entries, so the empty b must not help a to lead.
fn wiped_while_another_lags(trial: &mut Trial) {
    let [a, b, c] = trial.nodes();
    trial.inflict(Isolated(a));
    trial.expect_progress();
    trial.inflict(Killed(c));
    trial.endure(Wiped(b), 0.1);
    trial.heal(Isolated(a));
    trial.wait(4.0);
}

fn crash_during_snapshot(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.endure(Killed(a), 5.0);
    for _ in 0..4 {
        trial.wait(rand::random_range(0.0..0.6));
        trial.endure(PowerLoss(a), 0.0);
    }
}

fn partial_partition(trial: &mut Trial) {
    let [a, b, _] = trial.nodes();
    trial.inflict(Cut(a, b));
    trial.wait(5.0);
    trial.expect_progress();
}

/// The others still hear a, which must not keep them from electing a leader.
fn one_way_partition(trial: &mut Trial) {
    let [a, b, c] = trial.nodes();
    trial.inflict(OneWay(b.into(), a.into()));
    trial.inflict(OneWay(c.into(), a.into()));
    trial.expect_progress();
}

/// Each node leads a shard. One that nobody can call keeps its majority, but no parcel could reach it.
fn deaf_leaders(trial: &mut Trial) {
    let [a, b, c] = trial.nodes();
    trial.inflict(Firewall(b.into(), a.into()));
    trial.inflict(Firewall(c.into(), a.into()));
    trial.wait(10.0);
    if trial.status().unwrap().shards.iter().any(|shard| shard.leader == Some(a.0)) {
        report::fail(format_args!("node {a} leads, though nobody can call it"));
    }
    trial.expect_progress();
}

/// What a stores is never acknowledged, so it is sent again, to another leader.
pub(super) fn lost_replies(trial: &mut Trial) {
    for node in trial.nodes() {
        trial.inflict(OneWay(node.into(), Clients));
        trial.wait(1.0);
        trial.endure(Killed(node), 0.5);
        trial.inflict(Resets(Clients));
        trial.heal(OneWay(node.into(), Clients));
        trial.expect_progress();
    }
}

/// It wakes after its locks and its lead have passed to others.
fn paused_leader(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.endure(Paused(a), 6.0);
}

fn slow_follower(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.inflict(Slow(a.into(), Duration::from_millis(150)));
    trial.wait(4.0);
    trial.expect_progress();
}

fn wrong_clock(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    for seconds in [30 * DAY, -DAY] {
        trial.inflict(ClockJump(a, seconds));
        trial.wait(2.0);
        trial.endure(Killed(a), 0.1);
        trial.expect_progress();
        trial.heal(ClockJump(a, seconds));
    }
}

fn failed_sync(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.inflict(FailedSync(a));
    trial.wait(1.0);
    trial.expect_progress();
}

/// It must cost one replica for a moment, and not the node.
fn failed_sync_at_start(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.inflict(Killed(a));
    trial.inflict(FailedSync(a));
    trial.heal(Killed(a));
    trial.expect_health();
}

fn stalled_disk(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.inflict(StalledDisk(a));
    trial.wait(5.0);
    trial.expect_progress();
}

/// The restart empties the caches, so that every read meets the disk.
fn rot_everywhere(trial: &mut Trial) {
    trial.wait(2.0);
    for node in trial.nodes().repeat(3) {
        trial.endure(Rot(node), 0.0);
    }
    trial.endure(Blackout, 0.1);
}

fn one_full_disk(trial: &mut Trial) {
    let [a, ..] = trial.nodes();
    trial.inflict(FullDisk(a, 0));
    trial.wait(4.0);
    trial.expect_progress();
}

fn all_disks_nearly_full(trial: &mut Trial) {
    trial.nodes().into_iter().for_each(|node| trial.inflict(FullDisk(node, 90)));
    trial.wait(4.0);
}

fn rolling_restart(trial: &mut Trial) {
    for node in trial.nodes() {
        trial.endure(Stopped(node), 1.5);
        trial.expect_health();
    }
}

fn grow_and_shrink(trial: &mut Trial) {
    let [b, c, d] = [(); 3].map(|()| trial.world.start_node());
    trial.change(vec![Add(b), Add(c), Add(d), Shards(2)]);
    trial.expect_health();
    trial.change(vec![Drain(b)]);
    trial.expect_health();
    trial.change(vec![Remove(b), Remove(d), Remove(c)]);
}

fn replace_a_node(trial: &mut Trial, fate: fn(NodeId) -> Fault) {
    let [a, ..] = trial.nodes();
    trial.inflict(fate(a));
    let spares = [(); 3].map(|()| trial.world.start_node());
    trial.change(vec![Add(spares[a.0 as usize - 1]), Remove(a)]);
    trial.expect_health();
}

pub(super) fn skipped_syncs(trial: &mut Trial) {
    trial.world.skip_syncs();
    trial.wait(1.0);
    trial.endure(Blackout, 0.2);
}
