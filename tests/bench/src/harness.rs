//! Runs the benchmarks. Each run has a new cluster, and the machine to itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use tercet_workloads::{System, Trial, Workload};

use crate::ceiling::Ceiling;
use crate::figures::{self, Runs};
use crate::nats::{NatsCluster, NatsServer};
use crate::options::{Benchmark, Contender, Options};
use crate::rabbitmq::{RabbitCluster, RabbitServer};
use crate::run::{self, Sample, Schedule};
use crate::servers::Servers;
use crate::table::Row;
use crate::tercet::TercetCluster;
use crate::{amqp, capture, compaction, failover, kafka, shapes, storage_queue, webhooks};

/// From `statfs(2)`.
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

pub(crate) struct Harness {
    pub(crate) options: Options,
    pub(crate) data_dir: PathBuf,
    /// Present if NATS takes part.
    nats: Option<NatsServer>,
    /// Present if RabbitMQ does.
    rabbitmq: Option<RabbitServer>,
}

impl Harness {
    /// Checks the machine, and installs what is missing.
    pub(crate) fn new(mut options: Options) -> Result<Self> {
        let cache_dir = Xdg::new()?.cache_dir().join("tercet");
        let data_dir = std::path::absolute(options.dir.as_ref().unwrap_or(&cache_dir))?;
        prepare_data_dir(&data_dir)?;
        ensure!(
            options.tercet.exists() || !options.systems.contains(&Contender::Tercet),
            "{} does not exist; run `make build`",
            options.tercet.display()
        );
        let wants_nats =
            options.systems.iter().any(|it| matches!(it, Contender::Nats | Contender::NatsNoSync));
        let nats = wants_nats.then(|| NatsServer::find_or_install(&cache_dir)).transpose()?;
        if let Some(nats) = &nats {
            eprintln!("NATS is {}, version {}", nats.program.display(), nats.version);
        }
        let wants_rabbitmq = options.systems.contains(&Contender::Rabbitmq)
            && options.benchmarks.iter().any(|it| it.involves_rabbitmq());
        let rabbitmq = wants_rabbitmq.then(|| RabbitServer::find_or_install(&cache_dir)).flatten();
        options.systems.retain(|&system| system != Contender::Rabbitmq || rabbitmq.is_some());
        if cfg!(debug_assertions) {
            eprintln!("This harness is not a release build, so its figures mean little");
        }
        Ok(Self { options, data_dir, nats, rabbitmq })
    }

    pub(crate) fn benchmarks(&self) -> &[Benchmark] {
        &self.options.benchmarks
    }

    pub(crate) async fn measure(&self, benchmark: Benchmark) -> Result<Vec<Row>> {
        match benchmark {
            Benchmark::Workload(workload) => self.compare(workload).await,
            Benchmark::Start => self.start().await,
            Benchmark::Failover => failover::failover(self).await,
            Benchmark::Queues(benchmark) => benchmark.measure(self).await,
            Benchmark::StorageQueue => storage_queue::measure(self).await,
            _ if !self.options.systems.contains(&Contender::Tercet) => Ok(Vec::new()),
            Benchmark::Amqp => amqp::measure(self).await,
            Benchmark::Kafka => kafka::measure(self).await,
            Benchmark::Webhooks => webhooks::measure(self).await,
            Benchmark::Shapes => shapes::measure(self).await,
            Benchmark::Restart => failover::restart(self).await,
            Benchmark::Endurance => self.endurance().await,
            Benchmark::Memory => self.memory().await,
            Benchmark::Capture1k => self.capture(Workload::Ingest1k).await,
            Benchmark::Capture100 => self.capture(Workload::Ingest100).await,
            Benchmark::Compaction => self.compaction().await,
        }
    }

    /// The systems take turns, so that a machine whose speed drifts treats them alike.
    pub(crate) fn turns(&self) -> impl Iterator<Item = Contender> {
        (0..self.options.runs.get()).flat_map(|_| self.options.systems.iter().copied())
    }

    pub(crate) fn schedule(&self) -> Schedule {
        Schedule {
            warm_up: seconds(self.options.warm_up_seconds),
            measured: seconds(self.options.seconds),
        }
    }

    async fn compare(&self, workload: Workload) -> Result<Vec<Row>> {
        let (schedule, mut runs) = (self.schedule(), Runs::default());
        for contender in self.turns() {
            match contender {
                Contender::Tercet => {
                    runs.tercet.push(sample(&self.tercet().await?, workload, schedule).await?);
                }
                Contender::Nats => {
                    runs.peer.push(sample(&self.nats(contender).await?, workload, schedule).await?);
                }
                Contender::Ceiling if Ceiling::bounds(workload) => {
                    let mut ceiling = Ceiling::start(workload, &self.data_dir)?;
                    ceiling.measure(schedule.warm_up).await?;
                    let report = ceiling.measure(schedule.measured).await?;
                    eprintln!("{workload}, ceiling: {report}");
                    runs.ceiling.push(report);
                }
                Contender::Ceiling
                | Contender::NatsNoSync
                | Contender::Rabbitmq
                | Contender::Azurite => {}
            }
        }
        Ok(figures::of_workload(workload, &runs))
    }

    async fn start(&self) -> Result<Vec<Row>> {
        let (mut tercet, mut nats) = (Vec::new(), Vec::new());
        for contender in self.turns() {
            let (times, seconds) = match contender {
                Contender::Tercet => (&mut tercet, run::first_write(self.tercet()).await?),
                Contender::Nats => (&mut nats, run::first_write(self.nats(contender)).await?),
                Contender::Ceiling
                | Contender::NatsNoSync
                | Contender::Rabbitmq
                | Contender::Azurite => continue,
            };
            eprintln!("start, {contender}: {seconds:.2} s");
            times.push(seconds);
        }
        Ok(vec![figures::of_start(tercet, nats)])
    }

    async fn endurance(&self) -> Result<Vec<Row>> {
        let cluster = self.tercet().await?;
        let measured = seconds(self.options.endurance_seconds);
        cluster.settle().await;
        let terms_before = cluster.terms().await;
        let schedule = Schedule { warm_up: Duration::ZERO, measured };
        let sample = sample(&cluster, Workload::Ingest1k, schedule).await?;
        let elections = cluster.terms().await - terms_before;
        Ok(figures::of_endurance(&sample, elections, cluster.peak_memory_bytes()?))
    }

    async fn memory(&self) -> Result<Vec<Row>> {
        let (cluster, backlog) = (self.tercet().await?, self.options.memory_backlog);
        let mut trial =
            Trial::new(cluster.client(), Workload::Replay).with_backlog(backlog.as_u64());
        let one_pass = Schedule { warm_up: Duration::ZERO, measured: Duration::ZERO };
        eprintln!("memory, Tercet: {}", run::sample(&cluster, &mut trial, one_pass).await?);
        Ok(vec![figures::of_memory(backlog, cluster.peak_memory_bytes()?)])
    }

    async fn capture(&self, workload: Workload) -> Result<Vec<Row>> {
        let duration = seconds(self.options.capture_seconds);
        // A disk may take a few seconds of writes twice as fast as it takes more.
        let sustained = Schedule { measured: duration, ..self.schedule() };
        let peak = sample(&self.tercet().await?, workload, sustained).await?.report;
        let cluster = self.tercet().await?;
        let run = capture::keep_up(&cluster, workload, peak, duration);
        let run = run::within(duration, run).await?;
        eprintln!("captured {workload}, Tercet: {run}");
        Ok(figures::of_capture(workload, &run, cluster.peak_memory_bytes()?))
    }

    async fn compaction(&self) -> Result<Vec<Row>> {
        let (cluster, keys) = (self.tercet().await?, self.options.compaction_keys);
        cluster.settle().await;
        let time = run::within(Duration::ZERO, compaction::time(cluster.client(), keys)).await?;
        Ok(figures::of_compaction(keys, time, cluster.peak_memory_bytes()?))
    }

    pub(crate) async fn tercet(&self) -> Result<TercetCluster> {
        TercetCluster::start(&self.options.tercet, &self.data_dir).await
    }

    pub(crate) async fn nats(&self, kind: Contender) -> Result<NatsCluster> {
        let server = self.nats.as_ref().expect("NATS takes part");
        NatsCluster::start(server, &self.data_dir, kind == Contender::Nats).await
    }

    pub(crate) async fn rabbitmq(&self) -> Result<RabbitCluster> {
        let server = self.rabbitmq.as_ref().expect("RabbitMQ takes part");
        RabbitCluster::start(server, &self.data_dir).await
    }
}

pub(crate) async fn sample(
    servers: &impl Servers<Client: System>,
    workload: Workload,
    schedule: Schedule,
) -> Result<Sample> {
    let sample =
        run::sample(servers, &mut Trial::new(servers.client(), workload), schedule).await?;
    eprintln!("{workload}, {}: {sample}", servers.contender());
    Ok(sample)
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

fn prepare_data_dir(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    ensure!(
        rustix::fs::statfs(dir)?.f_type != TMPFS_MAGIC,
        "{} is in memory, where a sync costs nothing; name a folder on a disk with --dir",
        dir.display()
    );
    Ok(())
}
