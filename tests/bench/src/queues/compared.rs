//! The queue benchmarks in which the peers take part.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tercet_workloads::{QueueCycle, QueueSystem};
use tokio::time::sleep;

use crate::amqp::OverAmqp;
use crate::figures::{cpu, median};
use crate::harness::Harness;
use crate::options::Contender;
use crate::run::{self, Sample, Schedule};
use crate::servers::{NODES, Servers};
use crate::table::Target::{self, RatioAtLeast, RatioAtMost};
use crate::table::{Cpu, Row};

/// How many queues are being created at any time.
const CREATED_AT_ONCE: usize = 16;
/// From the last creation until the nodes are watched.
const COOLING: Duration = Duration::from_secs(10);
const WATCHED: Duration = Duration::from_secs(15);

/// Something to do to a new cluster of any system.
trait Experiment {
    type Outcome;

    async fn run(&self, servers: &impl Servers<Client: QueueSystem>) -> Result<Self::Outcome>;
}

/// Every run of each system.
struct Outcomes<T>(BTreeMap<Contender, Vec<T>>);

impl<T> Outcomes<T> {
    async fn gather(
        harness: &Harness,
        turns: impl Iterator<Item = Contender>,
        experiment: impl Experiment<Outcome = T>,
    ) -> Result<Self> {
        let mut outcomes = BTreeMap::<_, Vec<_>>::new();
        for contender in turns {
            let outcome = match contender {
                Contender::Tercet => experiment.run(&harness.tercet().await?).await,
                Contender::Nats | Contender::NatsNoSync => {
                    experiment.run(&harness.nats(contender).await?).await
                }
                Contender::Rabbitmq => experiment.run(&harness.rabbitmq().await?).await,
                Contender::Ceiling | Contender::Azurite => continue,
            };
            outcomes.entry(contender).or_default().push(outcome?);
        }
        Ok(Self(outcomes))
    }

    /// A row for each peer, or one for Tercet if it was alone.
    fn rows(
        &self,
        template: Row,
        read: fn(&T) -> f64,
        cpu: fn(&[T]) -> Option<Cpu>,
        target: fn(Contender) -> Option<Target>,
    ) -> Vec<Row> {
        let runs = |contender| self.0.get(&contender).map_or(&[][..], Vec::as_slice);
        let figure = |contender| median(runs(contender).iter().map(read));
        let (tercet, tercet_cpu) = (figure(Contender::Tercet), cpu(runs(Contender::Tercet)));
        let own = Row { tercet, tercet_cpu, ..template };
        let beside = |&peer| Row {
            peer: figure(peer).map(|figure| (peer, figure)),
            peer_cpu: cpu(runs(peer)),
            target: target(peer),
            ..own.clone()
        };
        let rows: Vec<_> =
            self.0.keys().filter(|&&it| it != Contender::Tercet).map(beside).collect();
        if rows.is_empty() { vec![own] } else { rows }
    }
}

struct Cycle(Schedule);

impl Experiment for Cycle {
    type Outcome = Sample;

    async fn run(&self, servers: &impl Servers<Client: QueueSystem>) -> Result<Sample> {
        let Schedule { warm_up, measured } = self.0;
        let cycle = QueueCycle::new(servers.client());
        let sample = run::within(warm_up + measured, async {
            servers.settle().await;
            cycle.prepare().await?;
            cycle.measure(warm_up).await?;
            run::with_cpu(servers, cycle.measure(measured)).await
        });
        sample.await.inspect(|sample| eprintln!("queue-cycle, {}: {sample}", servers.contender()))
    }
}

pub(super) async fn cycle(harness: &Harness) -> Result<Vec<Row>> {
    let samples = Outcomes::gather(harness, harness.turns(), Cycle(harness.schedule())).await?;
    let template = Row { name: "queue-cycle messages/s".into(), ..Row::default() };
    let target = |peer| (peer == Contender::NatsNoSync).then_some(RatioAtLeast(4.0));
    Ok(samples.rows(template, |sample| sample.report.messages_per_second, cpu, target))
}

pub(super) async fn amqp_cycle(harness: &Harness) -> Result<Vec<Row>> {
    let cycle = Cycle(harness.schedule());
    let peer_turns = harness.turns().filter(|&it| it == Contender::Rabbitmq);
    let mut samples = Outcomes::gather(harness, peer_turns, Cycle(cycle.0)).await?;
    for contender in super::own_turns(harness) {
        let sample = cycle.run(&OverAmqp::new(harness.tercet().await?)?).await?;
        samples.0.entry(contender).or_default().push(sample);
    }
    let template = Row { name: "AMQP queue-cycle messages/s".into(), ..Row::default() };
    Ok(samples.rows(
        template,
        |sample| sample.report.messages_per_second,
        cpu,
        |_| Some(RatioAtLeast(4.0)),
    ))
}

struct Idle {
    queues: u32,
}

/// Memory and CPU are one node's: the mean of the three.
struct AtRest {
    creation_seconds: f64,
    megabytes: f64,
    percent_of_a_core: f64,
}

impl Experiment for Idle {
    type Outcome = AtRest;

    async fn run(&self, servers: &impl Servers<Client: QueueSystem>) -> Result<AtRest> {
        servers.settle().await;
        let began = Instant::now();
        let create = async |queue| servers.client().create_queue(&format!("{queue:05}")).await;
        let creations = stream::iter(0..self.queues).map(create).buffer_unordered(CREATED_AT_ONCE);
        run::within(Duration::ZERO, creations.try_collect::<()>()).await?;
        let creation_seconds = began.elapsed().as_secs_f64();

        sleep(COOLING).await;
        let cpu_before = servers.cpu_seconds()?;
        sleep(WATCHED).await;
        let cpu_seconds = (servers.cpu_seconds()? - cpu_before) / NODES as f64;
        let percent_of_a_core = 100.0 * cpu_seconds / WATCHED.as_secs_f64();
        let megabytes = servers.memory_bytes()? as f64 / 1e6 / NODES as f64;
        eprintln!(
            "idle-{}, {}: created in {creation_seconds:.1} s; {megabytes:.0} MB, {percent_of_a_core:.2}% of a core",
            self.queues,
            servers.contender()
        );
        Ok(AtRest { creation_seconds, megabytes, percent_of_a_core })
    }
}

pub(super) async fn idle(
    harness: &Harness,
    turns: impl Iterator<Item = Contender>,
    queues: u32,
) -> Result<Vec<Row>> {
    let runs = Outcomes::gather(harness, turns, Idle { queues }).await?;
    let rows = |name, decimals, read, target| {
        let template = Row { name: format!("idle-{queues} {name}"), decimals, ..Row::default() };
        runs.rows(template, read, |_| None, target)
    };
    let half: fn(_) -> _ = |_| Some(RatioAtMost(0.5));
    Ok([
        rows("creation, s", 1, |run| run.creation_seconds, |_| None),
        rows("memory, MB", 0, |run| run.megabytes, half),
        rows("CPU, % of a core", 2, |run| run.percent_of_a_core, half),
    ]
    .concat())
}
