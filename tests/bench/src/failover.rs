//! How long writes stop when the leader's node dies, and how long the node takes to come back.

use std::cell::Cell;
use std::iter;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use bytesize::ByteSize;
use rustix::process::{Pid, Signal, kill_process};
use tercet_workloads::{QueueSender, QueueSystem, Trial, Workload};
use tokio::time::sleep;

use crate::figures::{alone, median};
use crate::harness::Harness;
use crate::options::Contender;
use crate::peer::retry;
use crate::run;
use crate::servers::Servers;
use crate::table::Row;
use crate::table::Target::{AtMost, RatioAtMost};

const QUEUE: &str = "failover";
const PAUSE: Duration = Duration::from_millis(2);
/// And up to as long again, so that the fault falls anywhere between heartbeats and probes.
const BEFORE: Duration = Duration::from_secs(1);
/// Covers a client's later move to the new leader too.
const AFTER: Duration = Duration::from_secs(4);
const BACKLOGS: [ByteSize; 2] = [ByteSize::gb(1), ByteSize::gb(8)];

pub(crate) async fn failover(harness: &Harness) -> Result<Vec<Row>> {
    let (mut killed, mut silent, mut rabbitmq) = (Vec::new(), Vec::new(), Vec::new());
    for contender in harness.turns() {
        match contender {
            Contender::Tercet => {
                killed.push(of_tercet(harness, Signal::KILL).await?);
                silent.push(of_tercet(harness, Signal::STOP).await?);
            }
            Contender::Rabbitmq => rabbitmq.push(of_rabbitmq(harness).await?),
            Contender::Nats | Contender::NatsNoSync | Contender::Ceiling | Contender::Azurite => {}
        }
    }
    eprintln!("failover, s: Tercet {killed:.3?}, silent {silent:.3?}; RabbitMQ {rabbitmq:.3?}");
    let row = |name: &str, gaps, target| Row {
        name: name.into(),
        decimals: 3,
        tercet: median(gaps),
        target: Some(target),
        ..Row::default()
    };
    let peer = median(rabbitmq).map(|gap| (Contender::Rabbitmq, gap));
    Ok(vec![
        Row { peer, ..row("failover, s", killed, RatioAtMost(1.0)) },
        row("failover from a silent leader, s", silent, AtMost(2.0)),
    ])
}

async fn of_tercet(harness: &Harness, signal: Signal) -> Result<f64> {
    let cluster = harness.tercet().await?;
    cluster.settle().await;
    let queue = cluster.client().create_queue(QUEUE, Default::default()).await?;
    let leader = cluster.nodes().leader_of(queue.shards[0].0).await;
    longest_gap(cluster.client(), leader.pid().context("the leader has died")?, signal).await
}

/// Its client is spared a new connection: it writes through a node that survives.
async fn of_rabbitmq(harness: &Harness) -> Result<f64> {
    let cluster = harness.rabbitmq().await?;
    cluster.client().create_queue(QUEUE).await?;
    longest_gap(&cluster.client().through_follower(), cluster.pids()[0], Signal::KILL).await
}

/// The most seconds between two acknowledgements. Fails if an acknowledged message is lost.
async fn longest_gap(system: &impl QueueSystem, leader: u32, signal: Signal) -> Result<f64> {
    let (mut sender, body) = (system.queue_sender(QUEUE).await?, Bytes::from(vec![0; 1024]));
    let struck = Cell::new(None::<Instant>);
    let strike = async {
        sleep(BEFORE + BEFORE.mul_f64(rand::random())).await;
        kill_process(Pid::from_raw(leader.cast_signed()).context("no such process")?, signal)?;
        struck.set(Some(Instant::now()));
        anyhow::Ok(())
    };
    let write = async {
        let mut acknowledged = Vec::new();
        while struck.get().is_none_or(|at| at.elapsed() < AFTER) {
            sleep(PAUSE).await;
            sender.send(iter::once(body.clone())).await?;
            sender.acknowledged().await?;
            acknowledged.push(Instant::now());
        }
        Ok(acknowledged)
    };
    let ((), acknowledged) = run::within(AFTER, async { tokio::try_join!(strike, write) }).await?;

    // RabbitMQ's count may lag.
    let are_all_stored = async || {
        let (stored, sent) = (system.queue_length(QUEUE).await?, acknowledged.len() as u64);
        ensure!(stored >= sent, "{sent} messages were acknowledged, but the queue has {stored}");
        Ok(())
    };
    retry(AFTER, are_all_stored).await?;
    let gaps = acknowledged.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64());
    Ok(gaps.fold(0.0, f64::max))
}

pub(crate) async fn restart(harness: &Harness) -> Result<Vec<Row>> {
    let (mut rows, mut times) = (Vec::new(), Vec::new());
    for backlog in BACKLOGS {
        let seconds = run::within(Duration::ZERO, time_restarts(harness, backlog)).await?;
        let name = format!("restart with {}, s", backlog.display().si());
        eprintln!("{name}: {seconds:.2?}");
        let time = median(seconds).context("the cluster has no nodes")?;
        rows.push(Row { decimals: 2, ..alone(&name, time, None) });
        times.push(time);
    }
    let ratio = alone("restart, ratio of those", times[1] / times[0], Some(AtMost(2.0)));
    rows.push(Row { decimals: 2, ..ratio });
    Ok(rows)
}

/// For each node in turn, the seconds from `kill -9` until the cluster is healthy again.
async fn time_restarts(harness: &Harness, backlog: ByteSize) -> Result<Vec<f64>> {
    let cluster = harness.tercet().await?;
    cluster.settle().await;
    Trial::new(cluster.client(), Workload::Replay).with_backlog(backlog.as_u64()).prepare().await?;
    let mut seconds = Vec::new();
    for node in cluster.nodes().nodes() {
        let killed = Instant::now();
        node.kill();
        cluster.nodes().restart_all().await;
        seconds.push(killed.elapsed().as_secs_f64());
    }
    Ok(seconds)
}
