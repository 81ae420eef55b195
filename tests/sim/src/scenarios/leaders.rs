//! How soon the lead moves, when it must not, and what wrong clocks leave alone. Time is simulated,
//! so these may judge it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tercet_client::{Event, EventBatch, HubSettings, Producer};
use tercet_model::{NodeId, Timestamp};

use crate::fault::Fault::{self, *};
use crate::settings::Settings;
use crate::trial::Trial;
use crate::{os, report};

const DAY: i64 = 86_400;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn quick_machines(settings: &mut Settings) {
    (settings.max_latency, settings.work_millis) = (Duration::from_millis(1), 2);
}

/// An election timeout alone takes over a second.
pub(super) fn quick_failover(trial: &mut Trial) {
    let client = trial.client();
    let (hub, producer) = trial.world.run("creating a hub", PATIENCE, async move {
        let settings = HubSettings { partition_count: 1, ..HubSettings::default() };
        let hub = client.create_hub("timed", settings).await.unwrap();
        (hub, Arc::new(client.producer("timed").await.unwrap()))
    });
    for (fault, seconds) in [(Killed as fn(_) -> Fault, 0.5), (Paused, 2.0), (Isolated, 2.0)] {
        trial.expect_health();
        time_a_write(trial, &producer);
        let status = trial.status().unwrap();
        let fault = fault(NodeId(status.shards[hub.shards[0].0 as usize].leader()));
        trial.inflict(fault);
        let gap = time_a_write(trial, &producer);
        if gap.as_secs_f64() >= seconds {
            report::fail(format_args!("a write took {gap:?} under {fault:?}"));
        }
        trial.heal(fault);
    }
}

fn time_a_write(trial: &mut Trial, producer: &Arc<Producer>) -> Duration {
    let (started, producer, mut batch) = (os::elapsed(), producer.clone(), EventBatch::new());
    batch.try_add(&Event::new("tea")).unwrap();
    trial.world.run("a write", PATIENCE, async move {
        producer.send_to(0, batch).await.unwrap().await.unwrap();
    });
    os::elapsed() - started
}

pub(super) fn one_broken_link(trial: &mut Trial) {
    let terms = |trial: &mut Trial| {
        trial.expect_health();
        trial.status().unwrap().shards.iter().map(|shard| shard.term).sum::<u64>()
    };
    let ([a, b, _], before) = (trial.nodes(), terms(trial));
    trial.inflict(Cut(a, b));
    trial.endure(Resets(a.into()), 3.0);
    trial.heal(Cut(a, b));
    if terms(trial) != before {
        report::fail("a leader with a majority was unseated");
    }
}

pub(super) fn stalled_leader(trial: &mut Trial) {
    trial.expect_health();
    let leaders = |trial: &mut Trial| {
        // The catalog is idle, and a stall shows only in a write.
        Vec::from_iter(trial.status().unwrap().shards[1..].iter().map(|it| NodeId(it.leader())))
    };
    let stalled = leaders(trial)[0];
    trial.inflict(StalledDisk(stalled));
    for _ in 0..2 {
        trial.wait(3.0);
        if leaders(trial).contains(&stalled) {
            report::fail(format_args!("node {stalled} leads with a stalled disk"));
        }
    }
    trial.expect_progress();
}

/// Tokens last an hour, so the workload's progress shows that they are still accepted.
pub(super) fn all_clocks_jump(trial: &mut Trial) {
    let nodes = trial.world.nodes();
    for seconds in [DAY, -DAY] {
        nodes.iter().for_each(|&node| trial.inflict(ClockJump(node, seconds)));
        if let [restarted, _, ..] = nodes[..] {
            trial.endure(Killed(restarted), 0.1);
        }
        trial.wait(2.0);
        trial.expect_progress();
        let client = trial.client();
        let error = trial.world.run("telling the time", PATIENCE, async move {
            client.now().0.abs_diff(Timestamp::from(SystemTime::now()).0)
        });
        if error > 2000 {
            report::fail(format_args!("the cluster's time is wrong by {error} ms"));
        }
        nodes.iter().for_each(|&node| trial.heal(ClockJump(node, seconds)));
    }
}
