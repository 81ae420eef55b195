//! The benchmarks of queues and topics.

mod backlog;
mod compared;
mod latency;
mod purge;
mod reclaim;
mod scheduled;
mod sessions;
mod stage;
mod subscriptions;

use anyhow::Result;

use self::stage::Stage;
use crate::figures::median_row;
use crate::harness::Harness;
use crate::options::Contender;
use crate::run;
use crate::table::Row;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum QueueBenchmark {
    /// Send, lock and complete messages of 1,024 bytes, with 2 senders and 4 receivers
    QueueCycle,
    /// The same, with Tercet spoken to in AMQP
    AmqpQueueCycle,
    /// Create 1,000 queues, and see what they cost at rest
    #[value(name = "idle-1000")]
    Idle1000,
    /// The same with 10,000; this and the rest are for Tercet alone
    #[value(name = "idle-10000")]
    Idle10000,
    /// Send, receive and complete one message at a time
    QueueLatency,
    /// Fill 100,000 sessions, and work each off in order
    Sessions,
    /// Send to 2,000 subscriptions that take everything, and to 1,000 with correlation filters
    Subscriptions,
    /// Schedule a million messages, and see how fast and how late they become active
    Scheduled,
    /// Purge a million active messages, and a million scheduled ones
    Purge,
    /// Store 10 million messages and receive them, and see what memory it took
    Backlog,
    /// Complete all but every 1,000th of 4 million messages, and wait for the disk space
    Reclaim,
}

impl QueueBenchmark {
    pub(crate) fn has_peers(self) -> bool {
        matches!(self, Self::QueueCycle | Self::AmqpQueueCycle | Self::Idle1000)
    }

    pub(crate) async fn measure(self, harness: &Harness) -> Result<Vec<Row>> {
        let scaled = |count: u64| count * u64::from(harness.options.queue_percent) / 100;
        match self {
            Self::QueueCycle => compared::cycle(harness).await,
            Self::AmqpQueueCycle => compared::amqp_cycle(harness).await,
            Self::Idle1000 => compared::idle(harness, harness.turns(), 1000).await,
            Self::Idle10000 => compared::idle(harness, own_turns(harness), 10_000).await,
            Self::QueueLatency => {
                alone(harness, async |it| latency::run(it, harness.schedule()).await).await
            }
            Self::Sessions => {
                alone(harness, async |it| sessions::run(it, scaled(100_000)).await).await
            }
            Self::Subscriptions => {
                let fan_out = async |it: &Stage| subscriptions::fan_out(it, scaled(100_000)).await;
                let correlate =
                    async |it: &Stage| subscriptions::correlate(it, scaled(200_000)).await;
                Ok([alone(harness, fan_out).await?, alone(harness, correlate).await?].concat())
            }
            Self::Scheduled => {
                alone(harness, async |it| scheduled::run(it, scaled(1_000_000)).await).await
            }
            Self::Purge => alone(harness, async |it| purge::run(it, scaled(1_000_000)).await).await,
            Self::Backlog => {
                alone(harness, async |it| backlog::run(it, scaled(10_000_000)).await).await
            }
            Self::Reclaim => {
                alone(harness, async |it| reclaim::run(it, scaled(4_000_000)).await).await
            }
        }
    }
}

fn own_turns(harness: &Harness) -> impl Iterator<Item = Contender> {
    harness.turns().filter(|&contender| contender == Contender::Tercet)
}

/// The median of each row that `benchmark` gives, over runs on new clusters.
async fn alone(
    harness: &Harness,
    benchmark: impl AsyncFn(&Stage) -> Result<Vec<Row>>,
) -> Result<Vec<Row>> {
    let mut runs = Vec::new();
    for _ in own_turns(harness) {
        let (stage, schedule) = (Stage::new(harness.tercet().await?).await, harness.schedule());
        runs.push(run::within(schedule.warm_up + schedule.measured, benchmark(&stage)).await?);
    }
    let rows = 0..runs.first().map_or(0, Vec::len);
    Ok(rows.map(|row| median_row(runs.iter().map(|run| run[row].clone()).collect())).collect())
}
