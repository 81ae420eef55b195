//! Finds damage before a reader does, and sees to whatever has been found.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::{Replica, mend};
use crate::Cluster;
use crate::peer::wire::ReplicaReport;
use crate::raft::{ReplicaId, blocking};

const ROUND: Duration = Duration::from_millis(500);
/// Before damage that no copy could mend is tried again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// Leaves the disk to recovery and catching up.
const PAUSE_AFTER_START: Duration = Duration::from_secs(10);

/// Returns with the store's ruin, once the group can spare this replica.
pub(super) async fn run(cluster: &Cluster, replica: &Replica) -> String {
    tokio::select! {
        never = scrub(cluster, replica) => match never {},
        ruin = tend(cluster, replica) => ruin,
    }
}

async fn scrub(cluster: &Cluster, replica: &Replica) -> Infallible {
    let interval = cluster.config().care.scrub_interval;
    sleep(interval.min(PAUSE_AFTER_START)).await;
    let mut began = Instant::now();
    loop {
        let store = Arc::clone(&replica.store);
        match blocking(move || store.scrub()).await {
            Ok(step) => {
                cluster.volume.pace(step.bytes).await;
                if step.ends_pass {
                    sleep_until(began + interval).await;
                    began = Instant::now();
                } else {
                    // Aims for half the interval, since sizes are only estimates.
                    let size = replica.store.disk_bytes() + replica.store.state_bytes();
                    let share = step.bytes as f64 / size.max(step.bytes).max(1) as f64;
                    sleep(interval.mul_f64(share / 2.0)).await;
                }
            }
            Err(error) => {
                tracing::error!(shard = %replica.shard, %error, "cannot scrub");
                sleep(interval.min(Duration::from_mins(1))).await;
            }
        }
    }
}

async fn tend(cluster: &Cluster, replica: &Replica) -> String {
    loop {
        sleep(ROUND).await;
        if let Some(ruin) = replica.store.ruin()
            && !replica.is_leader()
            && can_be_spared(replica).await
        {
            return ruin.to_owned();
        } else if replica.store.needs_mending()
            && !mend_all(cluster, replica).await.unwrap_or(false)
        {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Says whether all was mended.
async fn mend_all(cluster: &Cluster, replica: &Replica) -> io::Result<bool> {
    let store = Arc::clone(&replica.store);
    let (read, flaws) = blocking(move || Ok((store.scrub_suspect()?, store.flaws()?))).await?;
    cluster.volume.pace(read).await;
    let mut is_all = true;
    for batch in mend::batches(&flaws) {
        is_all &= replica.mender.mend(batch).await?;
        cluster.volume.pace(batch.iter().map(|flaw| u64::from(flaw.len)).sum()).await;
    }
    Ok(is_all)
}

/// A ruined replica that still runs may be part of the only majority. So it goes only while all other
/// voters run and one is sound, and of several that are ruined the lowest goes first.
async fn can_be_spared(replica: &Replica) -> bool {
    let metrics = replica.metrics();
    let others: Vec<_> =
        metrics.membership_config.voter_ids().filter(|&id| id != replica.id).collect();
    let reports = replica.peers.inspect_all(others.iter().map(|id| id.node()).collect()).await;
    let report = |id: &ReplicaId| {
        let report = reports.get(&id.node())?.as_ref().ok()?.replica(replica.shard)?;
        (report.replica == id.0 && report.votes && report.fault.is_none()).then_some(report)
    };
    let Some(others) = others.iter().map(report).collect::<Option<Vec<_>>>() else { return false };
    let goes_first = |other: &&ReplicaReport| other.ruined && other.replica < replica.id.0;
    (others.len() > 1 || !replica.votes())
        && others.iter().any(|other| !other.ruined)
        && !others.iter().any(goes_first)
}
