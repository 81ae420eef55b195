//! One run of one system.

use std::time::{Duration, Instant};
use std::{fmt, process};

use anyhow::{Context, Result};
use tercet_workloads::{Report, System, Trial, Workload};
use tokio::time::timeout;

use crate::options::Contender;
use crate::servers::{Servers, cpu_seconds};

/// How far a run may overstay before it counts as stuck, as it is when a message goes missing.
const GRACE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) warm_up: Duration,
    pub(crate) measured: Duration,
}

/// What the measured part of a run achieved, and at what cost.
pub(crate) struct Sample {
    pub(crate) report: Report,
    pub(crate) server_cpu_seconds: f64,
    pub(crate) client_cpu_seconds: f64,
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { report, server_cpu_seconds: servers, client_cpu_seconds: client } = self;
        write!(f, "{report}; CPU: servers {servers:.2} s, client {client:.2} s")
    }
}

/// Prepares the trial, warms it up and measures it. Its hub is left to go with the cluster.
pub(crate) async fn sample<S: Servers<Client: System>>(
    servers: &S,
    trial: &mut Trial<'_, S::Client>,
    schedule: Schedule,
) -> Result<Sample> {
    within(schedule.warm_up + schedule.measured, async {
        servers.settle().await;
        trial.prepare().await?;
        if !schedule.warm_up.is_zero() {
            // NATS would take minutes to get there.
            if servers.contender() == Contender::Tercet
                && let Some(report) = trial.reach_retention().await?
            {
                eprintln!("filling a new hub, Tercet: {report}");
            }
            trial.measure(schedule.warm_up).await?;
        }
        with_cpu(servers, trial.measure(schedule.measured)).await
    })
    .await
}

/// Adds to a measurement the CPU time that it takes.
pub(crate) async fn with_cpu(
    servers: &impl Servers,
    measurement: impl Future<Output = Result<Report>>,
) -> Result<Sample> {
    with_cpu_of(servers, process::id(), measurement).await
}

/// The same if another process is the client.
pub(crate) async fn with_cpu_of(
    servers: &impl Servers,
    client: u32,
    measurement: impl Future<Output = Result<Report>>,
) -> Result<Sample> {
    let (servers_before, client_before) = (servers.cpu_seconds()?, cpu_seconds(client)?);
    let report = measurement.await?;
    Ok(Sample {
        report,
        server_cpu_seconds: servers.cpu_seconds()? - servers_before,
        client_cpu_seconds: cpu_seconds(client)? - client_before,
    })
}

/// The seconds that it takes to `start` a cluster, create a hub and have one event acknowledged.
pub(crate) async fn first_write<S: Servers<Client: System>>(
    start: impl Future<Output = Result<S>>,
) -> Result<f64> {
    within(Duration::ZERO, async {
        let launched = Instant::now();
        let servers = start.await?;
        let mut trial = Trial::new(servers.client(), Workload::AckLatency);
        trial.prepare().await?;
        trial.measure(Duration::ZERO).await?;
        Ok(launched.elapsed().as_secs_f64())
    })
    .await
}

pub(crate) async fn within<T>(
    planned: Duration,
    run: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(planned + GRACE, run).await.context("the run is stuck")?
}
