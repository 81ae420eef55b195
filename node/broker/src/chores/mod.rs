//! Starts the chores that are due on the shards that this node leads, a few at a time.

mod capture;
mod compaction;
mod slots;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tercet_engine::Table;
use tercet_engine::hubs::{self, Chore};
use tercet_engine::map::ShardKind;
use tercet_model::{Error, ErrorKind, HubId, PartitionId, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::slots::{Job, Slots};
use crate::Broker;
use crate::duties::ROUND;
use crate::partition::Partition;

/// Several hubs' worth, so that one with many partitions hides no other.
const CANDIDATES_PER_SHARD: usize = 4096;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

impl Broker {
    /// Runs for as long as the node does.
    pub(crate) async fn run_chore(self: &Arc<Self>, chore: Chore) {
        let (slots, mut running, mut tasks) = (Slots::of(chore), Vec::new(), JoinSet::new());
        loop {
            for (job, partition) in slots.fill(self.due(chore), &mut running) {
                tasks.spawn(Arc::clone(self).work(chore, job, partition));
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
        let (mut due, mut roots) = (Vec::new(), HashMap::new());
        for shard in
            self.cluster.shards_of(ShardKind::Hubs).iter().filter(|shard| shard.is_leader())
        {
            // A replica that cannot be read has stopped, and says so in the status.
            _ = shard.read(|table| {
                for row in chore.due(table, shard.now()).take(CANDIDATES_PER_SHARD) {
                    let (since, hub, id) = row?;
                    if chore == Chore::Capture {
                        roots.entry(hub).or_insert_with(|| self.capture_root(table, hub, id));
                    }
                    due.push((since, Partition { shard: Arc::clone(shard), hub, id }));
                }
                Ok(())
            });
        }
        let failing: HashSet<_> =
            roots.keys().filter(|&&hub| self.has_capture_fault(hub)).collect();
        let job = |&Partition { hub, id, .. }: &Partition| Job {
            hub,
            partition: id,
            root: roots.get(&hub).copied().flatten(),
            is_failing: failing.contains(&hub),
        };
        due.sort_by_key(|&(since, _)| since);
        due.into_iter().map(|(_, partition)| (job(&partition), partition)).collect()
    }

    /// Where a partition's next file goes. One that is planned may be under a former target.
    fn capture_root(&self, table: &dyn Table, hub: HubId, id: PartitionId) -> Option<usize> {
        let settings = match hubs::capture::planned(table, hub, id).ok()? {
            Some(planned) => planned.settings,
            None => hubs::capture::settings(table, hub).ok()??,
        };
        self.options.capture_roots.index_of(&settings)
    }

    fn has_capture_fault(&self, hub: HubId) -> bool {
        self.cluster.shards_of(ShardKind::Hubs).iter().any(|shard| {
            let fault = shard.read(|table| hubs::capture::next_fault(table, hub));
            fault.ok().flatten().is_some_and(|fault| fault.hub_id == hub)
        })
    }

    async fn work(self: Arc<Self>, chore: Chore, job: Job, partition: Partition) -> Job {
        let outcome = match chore {
            Chore::Capture => capture::next_file(&self, &partition).await,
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
