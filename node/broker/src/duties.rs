//! What a shard's leader does unasked. Every duty is a command that is harmless to repeat, so two
//! nodes that both take themselves for the leader do no harm.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use tercet_cluster::Shard;
use tercet_engine::hubs::Chore;
use tercet_engine::{Command, TimerWatch, catalog};
use tercet_model::{Result, ShardId};
use tokio::time::{sleep, timeout};

use crate::{Broker, Issuer, deadline};

pub(crate) const ROUND: Duration = Duration::from_millis(250);
/// Lets timers that are close together share a tick.
const MIN_TICK_PAUSE: Duration = Duration::from_millis(10);

impl Broker {
    /// Runs for as long as the node does.
    pub async fn run_duties(self: &Arc<Self>) {
        let duties = |shard: Arc<Shard>| async move {
            tokio::join!(
                self.run_timers(&shard),
                self.run_tasks(&shard),
                self.reconcile(&shard),
                self.expire_kafka_groups(&shard)
            );
        };
        tokio::join!(
            self.cluster.each_shard().for_each_concurrent(None, duties),
            self.run_chore(Chore::Capture),
            self.run_chore(Chore::Compaction),
            self.run_throttle(),
            self.watch_zones(),
            OptionFuture::from(self.options.issuer.as_ref().map(Issuer::keep_keys_current)),
        );
    }

    async fn run_timers(&self, shard: &Arc<Shard>) {
        let mut timers = TimerWatch::default();
        loop {
            let next = shard
                .is_leader()
                .then(|| shard.read(|table| timers.time_to_next(table, shard.now(), ROUND)));
            match next.and_then(Result::ok).unwrap_or(ROUND) {
                Duration::ZERO if shard.propose(&Command::Tick, None, deadline()).await.is_ok() => {
                }
                Duration::ZERO => sleep(ROUND).await,
                wait => sleep(wait.max(MIN_TICK_PAUSE)).await,
            }
        }
    }

    /// Carries out what the catalog has decided for `shard`, in order.
    async fn reconcile(&self, shard: &Shard) {
        while shard.id() != ShardId::CATALOG {
            if self.fulfil_next_intent(shard).await.is_err() {
                sleep(ROUND).await;
            }
        }
    }

    async fn fulfil_next_intent(&self, shard: &Shard) -> Result<()> {
        let (catalog, id) = (self.cluster.catalog(), shard.id());
        let next = catalog
            .read_when(|table| Ok(catalog::next_intent(table, id)?.filter(|_| shard.is_leader())));
        // Becoming the leader applies nothing to the catalog, so look again now and then.
        let Ok(next) = timeout(ROUND, next).await else { return Ok(()) };
        let (sequence, intent) = next?;
        shard.propose(&Command::Fulfil { sequence, intent }, None, deadline()).await?;
        let settle = Command::Catalog(catalog::Command::Settle(id, sequence));
        catalog.propose(&settle, None, deadline()).await?;
        catalog.catch_up(deadline()).await
    }
}
