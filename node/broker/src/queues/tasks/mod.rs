//! Works off the engine's tasks on a shard that this node leads. Each step is one command that is
//! harmless to repeat.

mod activate;
mod announce;
mod deliver;
mod forward;
mod into_hub;
mod push;
mod redrive;
mod upkeep;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tercet_cluster::Shard;
use tercet_engine::catalog::entities::{self, Found};
use tercet_engine::{Effect, Table, Task};
use tercet_model::{ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Queue;
use crate::duties::ROUND;
use crate::{Broker, deadline};

/// Enough for every subscription of two topics to forward at once. As many again may push.
const MAX_TASKS: usize = 4096;
/// Each holds a few megabytes at most.
const STEPS_AT_ONCE: usize = 8;
/// Pushers that are taking messages, each a megabyte at most.
const PUSHERS_AT_ONCE: usize = 32;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Pushers have turns of their own, since other steps may wait for another shard.
struct Turns {
    steps: Semaphore,
    pushers: Semaphore,
}

impl Broker {
    /// Runs for as long as the node does.
    pub(crate) async fn run_tasks(self: &Arc<Self>, shard: &Arc<Shard>) {
        // A pusher may wait for its endpoint for days, so it takes no other task's place.
        let mut running = [HashSet::<Task>::new(), HashSet::new()];
        let class = |task: Task| usize::from(matches!(task, Task::Push(_)));
        let (mut begun, mut workers) = (shard.watch(Effect::TaskBegun), JoinSet::new());
        let turns = Arc::new(Turns {
            steps: Semaphore::new(STEPS_AT_ONCE),
            pushers: Semaphore::new(PUSHERS_AT_ONCE),
        });
        let mut candidates = Vec::new();
        loop {
            for task in candidates.drain(..) {
                let calls_webhook = matches!(task, Task::Push(_) | Task::Validate(_));
                if calls_webhook && self.options.webhooks.is_paused {
                    continue;
                }
                let running = &mut running[class(task)];
                if (running.len() < MAX_TASKS || is_delivery(task)) && running.insert(task) {
                    workers.spawn(Arc::clone(self).work_off(
                        Arc::clone(shard),
                        task,
                        Arc::clone(&turns),
                    ));
                }
            }
            let ended = tokio::select! {
                Some(ended) = workers.join_next() => Some(ended.expect("a task has panicked")),
                _ = begun.changed() => None,
                // Becoming the leader has no effect to wait for.
                () = sleep(ROUND) => None,
            };
            ended.iter().for_each(|task| _ = running[class(*task)].remove(task));
            match ended.filter(|_| !workers.is_empty()) {
                // It may have begun again just as it ended.
                Some(task) => candidates.extend(is_due(shard, task).then_some(task)),
                None if shard.is_leader() => {
                    candidates =
                        shard.read(|table| Task::pending(table, 2 * MAX_TASKS)).unwrap_or_default();
                }
                None => {}
            }
        }
    }

    async fn work_off(self: Arc<Self>, shard: Arc<Shard>, task: Task, turns: Arc<Turns>) -> Task {
        let queue = |key| Queue { shard: Arc::clone(&shard), key };
        while is_due(&shard, task) {
            let permit = if takes_no_turn(task) { None } else { Some(turns.steps.acquire().await) };
            let go_on = |()| Duration::ZERO;
            let outcome = match task {
                Task::Deliver(target) => self.deliver(&shard, target).await.map(go_on),
                Task::Activate(key) => self.activate(&queue(key)).await.map(go_on),
                Task::Forward(key, sub_queue) => self.forward(&queue(key), sub_queue).await,
                Task::Repack(bundle) => upkeep::repack(&shard, bundle).await.map(go_on),
                Task::Retire(id) => self.retire(id).await.map(go_on),
                Task::Redrive(key) => self.redrive(&queue(key)).await,
                Task::Validate(id) => Box::pin(self.ask_for_consent(id)).await.map(go_on),
                Task::Announce(key) => Box::pin(self.report_dead_letters(&queue(key))).await,
                Task::Push(key) => Box::pin(self.push(&queue(key), &turns.pushers)).await,
            };
            drop(permit);
            let pause = outcome.unwrap_or_else(|error| {
                // Anything else comes of a change of leader or of settings.
                if error.kind() == ErrorKind::StorageFault {
                    tracing::warn!(shard = %shard.id(), ?task, %error, "will retry");
                    return 10 * PAUSE_AFTER_ERROR;
                }
                PAUSE_AFTER_ERROR
            });
            if pause.is_zero() { tokio::task::yield_now().await } else { sleep(pause).await }
        }
        task
    }

    /// What `find` finds in this node's catalog, or else in an up-to-date one.
    async fn find_surely(
        &self,
        find: impl Fn(&dyn Table) -> Result<Found>,
    ) -> Result<Result<Found>> {
        let catalog = self.cluster.catalog();
        if let Ok(found) = catalog.read(&find) {
            return Ok(Ok(found));
        }
        catalog.catch_up(deadline()).await?;
        match catalog.read(find) {
            Err(error) if error.kind() != ErrorKind::EntityNotFound => Err(error),
            outcome => Ok(outcome),
        }
    }

    /// The entity that `queue` is a partition of, as this node's catalog has it.
    fn owner_of(&self, queue: &Queue) -> Result<Found> {
        self.cluster.catalog().read(|table| entities::find_by_id(table, queue.key.entity))
    }
}

/// There is one for each shard at most, and other tasks wait for them, so they wait for none.
fn is_delivery(task: Task) -> bool {
    matches!(task, Task::Deliver(_))
}

/// Those that wait for what lies outside the shard must keep no other task waiting.
fn takes_no_turn(task: Task) -> bool {
    is_delivery(task) || matches!(task, Task::Validate(_) | Task::Announce(_) | Task::Push(_))
}

fn is_due(shard: &Shard, task: Task) -> bool {
    shard.is_leader() && shard.read(|table| task.is_pending(table)) == Ok(true)
}
