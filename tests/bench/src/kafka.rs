//! The benchmarks of the Kafka front end, through librdkafka.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use tercet_workloads::{Report, Workload};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::figures::{self, Runs};
use crate::harness::{Harness, sample};
use crate::options::Contender;
use crate::run::{self, Sample, Schedule};
use crate::servers::Servers;
use crate::table::Row;
use crate::table::Target::RatioAtLeast;
use crate::tercet::TercetCluster;

/// The workloads of hubs, each beside NATS.
pub(crate) async fn measure(harness: &Harness) -> Result<Vec<Row>> {
    let (schedule, mut rows) = (harness.schedule(), Vec::new());
    for workload in [Workload::Ingest1k, Workload::AckLatency, Workload::Replay] {
        let mut runs = Runs::default();
        for contender in harness.turns() {
            match contender {
                Contender::Tercet => {
                    let cluster = harness.tercet().await?;
                    let run = through_librdkafka(&cluster, workload, schedule, &[]);
                    let sample = run::within(schedule.warm_up + schedule.measured, run).await?;
                    eprintln!("{workload}, Tercet through librdkafka: {sample}");
                    runs.tercet.push(sample);
                }
                Contender::Nats => {
                    runs.peer
                        .push(sample(&harness.nats(contender).await?, workload, schedule).await?);
                }
                _ => {}
            }
        }
        rows.extend(figures::of_workload(workload, &runs).into_iter().map(|row| Row {
            name: format!("Kafka {}", row.name),
            target: matches!(workload, Workload::Ingest1k).then_some(RatioAtLeast(4.0)),
            ..row
        }));
    }
    Ok(rows)
}

/// `options` are those of `tests/python/kafka_bench.py`.
pub(crate) async fn through_librdkafka(
    cluster: &TercetCluster,
    workload: Workload,
    Schedule { warm_up, measured }: Schedule,
    options: &[&str],
) -> Result<Sample> {
    cluster.settle().await;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut client = Command::new(root.join("scripts/python-tools"))
        .current_dir(&root)
        .arg("tests.python.kafka_bench")
        .arg(cluster.nodes().dir().join("cluster.json"))
        .arg(workload.to_string())
        .args([warm_up, measured].map(|time| time.as_secs_f64().to_string()))
        .args(options)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let pid = client.id().context("the client has ended")?;
    let mut lines = BufReader::new(client.stdout.take().expect("it is piped")).lines();
    let mut next_line = async || lines.next_line().await?.context("the client has failed");

    next_line().await?;
    let report = async { Ok(serde_json::from_str::<Report>(&next_line().await?)?) };
    run::with_cpu_of(cluster, pid, report).await
}
