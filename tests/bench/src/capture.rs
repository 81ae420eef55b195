//! Ingest at half its peak rate, with Avro capture to a folder on the nodes' own disk.

use std::cell::Cell;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tercet_client::{Capture, CaptureWindow, Client, HubUpdate, Switch};
use tercet_workloads::{Report, Trial, Workload};
use tokio::time::sleep;
use walkdir::WalkDir;

use crate::run::{self, Sample};
use crate::servers::Servers;
use crate::tercet::TercetCluster;

/// A little over half, since the time of a run includes waiting for its last acknowledgement.
const SHARE_OF_PEAK: f64 = 0.51;
/// The shortest there is, so that the lag is that of writing, not of waiting for a window to end.
const INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TARGET: &str = "bench";

pub(crate) struct Captured {
    /// Without capture.
    pub(crate) peak: Report,
    pub(crate) paced: Sample,
    /// For each second, the greatest age of an event that was in no file yet.
    lags: Vec<Duration>,
}

impl Captured {
    pub(crate) fn longest_lag(&self) -> Duration {
        self.lags.iter().copied().max().unwrap_or_default()
    }
}

impl fmt::Display for Captured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lags = self.lags.iter().map(Duration::as_secs_f64).format(" ");
        write!(f, "{}; lag by the second: {lags:.1}", self.paced)
    }
}

/// Fails unless every event ends up captured.
pub(crate) async fn keep_up(
    cluster: &TercetCluster,
    workload: Workload,
    peak: Report,
    duration: Duration,
) -> Result<Captured> {
    let client = cluster.client();
    let mut trial = Trial::new(client, workload);
    let hub = trial.hub().to_owned();
    cluster.settle().await;
    trial.prepare().await?;
    let window = CaptureWindow { interval: INTERVAL, ..CaptureWindow::default() };
    let capture = Some(Switch::On(Capture { window, ..Capture::new(TARGET) }));
    client.update_hub(&hub, HubUpdate { capture, ..HubUpdate::default() }).await?;

    // The peak is that of a hub whose retention is at work, so this one must be such a hub too.
    trial.reach_retention().await?;
    watch_lag(client, &hub, &Cell::new(false)).await?;
    let files = cluster.capture_root().join(TARGET);
    let written_before = bytes_under(&files)?;

    let is_sending = Cell::new(true);
    let sending = async {
        let rate = peak.messages_per_second * SHARE_OF_PEAK;
        run::with_cpu(cluster, trial.pace(rate, duration)).await.inspect(|_| is_sending.set(false))
    };
    let (paced, lags) = tokio::try_join!(sending, watch_lag(client, &hub, &is_sending))?;

    let sent = paced.report.messages * workload.body_bytes() as u64;
    let written = bytes_under(&files)? - written_before;
    ensure!(written >= sent, "the files hold {written} bytes, but the bodies alone had {sent}");
    Ok(Captured { peak, paced, lags })
}

/// Watches until the sending is over and capture has caught up.
async fn watch_lag(client: &Client, hub: &str, is_sending: &Cell<bool>) -> Result<Vec<Duration>> {
    let (started, mut lags) = (Instant::now(), Vec::new());
    loop {
        let mut is_done = !is_sending.get();
        for partition in client.partitions(hub).await? {
            let progress = partition.capture.context("capture is off")?;
            if let Some(fault) = progress.fault {
                bail!("capture is stuck: {fault}");
            }
            let second = started.elapsed().as_secs() as usize;
            lags.resize(second + 1, Duration::ZERO);
            lags[second] = progress.lag.time.max(lags[second]);
            is_done &= progress.next_offset == partition.end_offset;
        }
        if is_done {
            return Ok(lags);
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn bytes_under(folder: &Path) -> Result<u64> {
    WalkDir::new(folder).into_iter().map(|entry| Ok(entry?.metadata()?.len())).sum()
}
