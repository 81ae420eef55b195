//! Starts the chores that are due on the shards that this node leads, a few at a time.

mod capture;
mod compaction;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tercet_engine::hubs::{self, Chore};
use tercet_model::{Error, ErrorKind, HubId, PartitionId, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Broker;
use crate::duties::ROUND;
use crate::partition::Partition;

/// Several hubs' worth, so that one with many partitions hides no other.
const CANDIDATES_PER_SHARD: usize = 4096;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// How many run at once. Each holds some tens of megabytes at most.
struct Slots {
    total: usize,
    per_hub: usize,
}

/// A target that hangs holds its slot for long, so hubs whose capture fails get only these.
const FAILING_SLOTS: Slots = Slots { total: 4, per_hub: 1 };

#[derive(Clone, Copy, PartialEq)]
struct Job {
    hub: HubId,
    partition: PartitionId,
    is_failing: bool,
}

impl Slots {
    fn of(chore: Chore) -> Self {
        match chore {
            Chore::Capture => Self { total: 8, per_hub: 3 },
            Chore::Compaction => Self { total: 2, per_hub: 1 },
        }
    }

    fn admits(&self, job: Job, running: &[Job]) -> bool {
        let alike = || running.iter().filter(|it| it.is_failing || !job.is_failing);
        let of_hub = || running.iter().filter(|it| it.hub == job.hub);
        alike().count() < self.total
            && of_hub().count() < self.per_hub
            && of_hub().all(|it| it.partition != job.partition)
    }
}

impl Broker {
    /// Runs for as long as the node does.
    pub(crate) async fn run_chore(self: &Arc<Self>, chore: Chore) {
        let (slots, mut running, mut tasks) = (Slots::of(chore), Vec::new(), JoinSet::new());
        loop {
            let due = if running.len() < slots.total { self.due(chore) } else { Vec::new() };
            for (job, partition) in due {
                if slots.admits(Job { is_failing: false, ..job }, &running)
                    && (!job.is_failing || FAILING_SLOTS.admits(job, &running))
                {
                    running.push(job);
                    tasks.spawn(Arc::clone(self).work(chore, job, partition));
                }
            }
            match timeout(ROUND, tasks.join_next()).await {
                Ok(Some(done)) => {
                    let done = done.expect("a chore has panicked");
                    running.retain(|job| *job != done);
                }
                Ok(None) => sleep(ROUND).await,
                Err(_) => {}
            }
        }
    }

    /// The longest waiting first.
    fn due(&self, chore: Chore) -> Vec<(Job, Partition)> {
        let mut due = Vec::new();
        for shard in self.cluster.hub_shards().iter().filter(|shard| shard.is_leader()) {
            // A replica that cannot be read has stopped, and says so in the status.
            _ = shard.read(|table| {
                let mut failing = HashMap::new();
                for row in chore.due(table, shard.now()).take(CANDIDATES_PER_SHARD) {
                    let (since, hub, id) = row?;
                    let is_failing = *failing.entry(hub).or_insert_with(|| {
                        let fault = hubs::capture::next_fault(table, hub).ok().flatten();
                        chore == Chore::Capture && fault.is_some_and(|fault| fault.hub_id == hub)
                    });
                    let partition = Partition { shard: Arc::clone(shard), hub, id };
                    due.push((since, Job { hub, partition: id, is_failing }, partition));
                }
                Ok(())
            });
        }
        due.sort_by_key(|&(since, ..)| since);
        due.into_iter().map(|(_, job, partition)| (job, partition)).collect()
    }

    async fn work(self: Arc<Self>, chore: Chore, job: Job, partition: Partition) -> Job {
        let outcome = match chore {
            Chore::Capture => capture::next_file(&self.capture_roots, &partition).await,
            Chore::Compaction => {
                compaction::pass(&self.cluster.config().data_dir, &partition).await
            }
        };
        if let Err(error) = outcome {
            // Anything else comes of a change of leader or of settings.
            if error.kind() == ErrorKind::StorageFault {
                tracing::warn!(?chore, hub = %job.hub, partition = job.partition, %error, "will retry");
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
        job
    }
}

/// Ends a chore that another node has taken over.
fn require_lead(partition: &Partition) -> Result<()> {
    partition.shard.is_leader().then_some(()).ok_or_else(|| Error::unavailable("no longer leading"))
}
