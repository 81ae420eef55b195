//! One step of a redrive: filters the next dead letters, and moves as many as its rate allows.

use std::time::Duration;

use tercet_engine::Task;
use tercet_engine::queues::{self, Action, NextDeadLetters, Redrive, RedriveStep, Run};
use tercet_filter::{Condition, Facts};
use tercet_model::limits::MAX_BATCH_MESSAGES;
use tercet_model::{Error, Result, SequenceNumber, Sql};

use crate::queues::{Queue, bodies, ranges};
use crate::{Broker, computed, deadline};

const STEPS_PER_SECOND: u32 = 10;
/// Messages that a step looks at, so that a low rate does not slow passing over others as much.
const MIN_JUDGED: u32 = 256;
/// So that a slow one that is stopped and started again does not wait on.
const MAX_PAUSE: Duration = Duration::from_millis(500);

impl Broker {
    /// Returns how long to pause.
    pub(super) async fn redrive(&self, queue: &Queue) -> Result<Duration> {
        let Queue { shard, key } = queue;
        let next = |max_count| shard.read(|table| queues::next_to_redrive(table, *key, max_count));
        let Some(NextDeadLetters { redrive, runs, .. }) = next(1)? else {
            return Ok(Duration::ZERO);
        };
        let Redrive { id, last_step, per_second, filter, .. } = redrive;
        let mut allowed = MAX_BATCH_MESSAGES as u32;
        if let Some(rate) = per_second.filter(|_| !runs.is_empty()) {
            let partitions = self.partitions_redriving(queue)?;
            allowed = (rate / partitions / STEPS_PER_SECOND).clamp(1, allowed);
            let early = (last_step + Duration::from_secs(1) * allowed * partitions / rate)
                .since(shard.now());
            if !early.is_zero() {
                return Ok(early.min(MAX_PAUSE));
            }
        }
        let judged = if filter.is_some() { allowed.max(MIN_JUDGED) } else { allowed };
        let Some(NextDeadLetters { runs, mut covered, .. }) = next(judged)? else {
            return Ok(Duration::ZERO);
        };

        let mut verdicts = judge(queue, runs, filter).await?.into_iter();
        let (mut moved, mut skipped) = (Vec::new(), 0);
        for (number, is_taken) in verdicts.by_ref() {
            if is_taken {
                moved.push(number)
            } else {
                skipped += 1
            }
            if moved.len() == allowed as usize {
                break;
            }
        }
        covered.end = verdicts.next().map_or(covered.end, |(number, _)| number);
        let step = RedriveStep::Advance { id, covered, moved: ranges(moved), skipped };
        queue.commit(None, Action::Redrive(step), deadline()).await.map(|_| Duration::ZERO)
    }
}

impl Broker {
    /// Those that share the rate, as this node's replicas have them.
    fn partitions_redriving(&self, queue: &Queue) -> Result<u32> {
        let is_redriving = |Queue { shard, key }: &Queue| {
            shard.read(|table| Task::Redrive(*key).is_pending(table)) == Ok(true)
        };
        let queues = self.queues(self.owner_of(queue)?.entity())?;
        Ok(queues.iter().filter(|queue| is_redriving(queue)).count().max(1) as u32)
    }
}

/// Says of each message whether the filter takes it. It takes none on which it fails.
async fn judge(
    queue: &Queue,
    runs: Vec<Run>,
    filter: Option<Sql>,
) -> Result<Vec<(SequenceNumber, bool)>> {
    let Some(filter) = filter else {
        return Ok(runs.into_iter().flat_map(|run| run.messages).map(|it| (it, true)).collect());
    };
    let (count, loaded) = (runs.len(), bodies::load(&queue.shard, runs).await?);
    if loaded.len() < count {
        return Err(Error::unavailable("the dead letters have changed"));
    }
    computed(move || {
        let (condition, mut verdicts) = (Condition::compile(&filter)?, Vec::new());
        for loaded in loaded {
            let Run { enqueued, failures: failed_deliveries, .. } = loaded.run;
            for (number, message) in loaded.run.messages.clone().zip(&loaded.decode()?) {
                let facts =
                    Facts { message, enqueued, sequence_number: Some(number), failed_deliveries };
                verdicts.push((number, condition.matches(facts).unwrap_or(false)));
            }
        }
        Ok(verdicts)
    })
    .await
}
