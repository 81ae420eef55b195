//! Throughput units.
//!
//! Every node keeps the whole of each limit, and tells the others what it has drawn on it. So a limit
//! holds for the cluster however traffic is spread, and no request waits for another node. What the
//! nodes let through together before they hear of each other is paid off afterwards.

mod allowance;
mod ledger;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tercet_engine::{Command, catalog, decode, encode};
use tercet_model::{Error, ErrorKind, Hub, HubId, HubName, Result, Throughput};
use tokio::sync::Notify;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::sleep;

use self::ledger::{Direction, Ledger, Limit};
use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline};

/// A batch waits this long for its turn. Refusing it sooner would only have it sent again.
const MAX_HOLD: Duration = Duration::from_secs(1);
const GOSSIP_INTERVAL: Duration = Duration::from_millis(50);
/// Auto-inflate has taken its step by then.
const INFLATION_TIME: Duration = Duration::from_millis(250);

/// The limits that auto-inflate should raise, each with its hub's name and its present units.
type UsedUp = BTreeMap<Option<HubId>, (Option<HubName>, u32)>;

#[derive(Default)]
pub(crate) struct Throttle {
    ledger: Mutex<Ledger>,
    drawn: Notify,
    used_up: Mutex<UsedUp>,
    needs_inflating: Notify,
}

impl Requester {
    /// The limit on all hubs together.
    pub async fn cluster_throughput(&self) -> Result<Option<Throughput>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        self.broker.read_catalog(catalog::cluster_throughput).await
    }

    pub async fn throttle_cluster(&self, throughput: Option<Throughput>) -> Result<()> {
        let call = self.begin(Operation::UpdateCluster, Resource::cluster())?.about("throughput");
        let command = Command::Catalog(catalog::Command::ThrottleCluster(throughput));
        call.run(self.broker.cluster.catalog().propose(&command, None, deadline())).await.map(drop)
    }

    /// The fewer of the hub's and the cluster's units.
    pub fn effective_units(&self, hub: &Hub) -> Result<Option<u32>> {
        self.broker.effective_units(hub)
    }
}

impl Broker {
    pub(crate) fn effective_units(&self, hub: &Hub) -> Result<Option<u32>> {
        Ok(self.limits(hub)?.map(|(_, throughput)| throughput.units()).min())
    }

    /// Waits for a batch's turn, or refuses it if that is far off. Returns the effective units.
    pub(crate) async fn pace_batch(
        &self,
        hub: &Hub,
        bytes: usize,
        events: u32,
    ) -> Result<Option<u32>> {
        let cost = time_for(bytes as u64, Throughput::BYTES_IN)
            .max(time_for(events.into(), Throughput::EVENTS_IN));
        self.pace(hub, Direction::In, cost, MAX_HOLD).await
    }

    pub(crate) async fn pace_delivery(&self, hub: &Hub, bytes: usize) -> Result<()> {
        let cost = time_for(bytes as u64, Throughput::BYTES_OUT);
        self.pace(hub, Direction::Out, cost, Duration::MAX).await.map(drop)
    }

    /// Each with its owner, which is `None` for the cluster.
    fn limits<'a>(
        &self,
        hub: &'a Hub,
    ) -> Result<impl Iterator<Item = (Option<&'a Hub>, Throughput)> + Clone + use<'a>> {
        let shared = self.cluster.catalog().read(catalog::cluster_throughput)?;
        Ok(hub
            .throughput
            .map(|own| (Some(hub), own))
            .into_iter()
            .chain(shared.map(|it| (None, it))))
    }

    async fn pace(
        &self,
        hub: &Hub,
        direction: Direction,
        cost: Duration,
        max_wait: Duration,
    ) -> Result<Option<u32>> {
        let limits = self.limits(hub)?;
        let units = limits.clone().map(|(_, throughput)| throughput.units()).min();
        if units.is_some() {
            let wait = self.throttle.reserve(hub, limits, direction, cost, max_wait)?;
            if !wait.is_zero() {
                sleep(wait).await;
            }
        }
        Ok(units)
    }

    /// Runs for as long as the node does.
    pub(crate) async fn run_throttle(&self) {
        tokio::join!(self.tell_usage(), self.hear_usage(), self.inflate());
    }

    async fn tell_usage(&self) {
        loop {
            self.throttle.drawn.notified().await;
            let usage = self.throttle.ledger.lock().take_untold();
            if !usage.is_empty() {
                self.cluster.gossip(&encode(&usage).into());
            }
            sleep(GOSSIP_INTERVAL).await;
        }
    }

    async fn hear_usage(&self) {
        let mut gossip = self.cluster.hear_gossip();
        loop {
            match gossip.recv().await.map(|content| decode(&content)) {
                Ok(Ok(usage)) => self.throttle.ledger.lock().hear(usage),
                Ok(Err(_)) | Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            }
            // That round also forgets the limits that are no longer used.
            self.throttle.drawn.notify_one();
        }
    }

    async fn inflate(&self) {
        loop {
            self.throttle.needs_inflating.notified().await;
            let used_up = std::mem::take(&mut *self.throttle.used_up.lock());
            let steps = used_up.into_values().map(|(hub, units)| async move {
                let command = Command::Catalog(catalog::Command::Inflate(hub, units));
                // If it fails, the next request that has to wait asks again.
                _ = self.cluster.catalog().propose(&command, None, deadline()).await;
            });
            join_all(steps).await;
            sleep(GOSSIP_INTERVAL).await;
        }
    }
}

impl Throttle {
    /// Draws `cost` on all `limits` and returns the time to wait, or draws on none.
    fn reserve<'a>(
        &self,
        hub: &Hub,
        limits: impl Iterator<Item = (Option<&'a Hub>, Throughput)> + Clone,
        direction: Direction,
        cost: Duration,
        max_wait: Duration,
    ) -> Result<Duration> {
        let limit_of = |(owner, throughput): (Option<&Hub>, Throughput)| Limit {
            owner: owner.map(|hub| hub.id),
            direction,
            units: throughput.units(),
        };
        let (mut ledger, mut longest) = (self.ledger.lock(), Duration::ZERO);
        for (owner, throughput) in limits.clone() {
            let limit = limit_of((owner, throughput));
            let (wait, inflates) = (ledger.wait(limit, hub.id), throughput.inflated().is_some());
            if inflates && !wait.is_zero() {
                let name = owner.map(|hub| hub.name.clone());
                self.used_up.lock().insert(limit.owner, (name, limit.units));
                self.needs_inflating.notify_one();
            }
            if wait > max_wait {
                return Err(throttled(
                    owner,
                    limit.units,
                    if inflates { INFLATION_TIME } else { wait },
                ));
            }
            longest = longest.max(wait);
        }
        limits.for_each(|limit| ledger.draw(limit_of(limit), hub.id, cost));
        self.drawn.notify_one();
        Ok(longest)
    }
}

/// How long one unit takes for `amount`.
fn time_for(amount: u64, per_second: u64) -> Duration {
    Duration::from_nanos(amount * 1_000_000_000 / per_second)
}

fn throttled(owner: Option<&Hub>, units: u32, wait: Duration) -> Error {
    let owner = owner.map_or("the cluster".to_owned(), |hub| format!("hub {}", hub.name));
    let message = format!(
        "{owner} has used up its throughput units ({units}); retry in {:.1} s, or raise them",
        wait.as_secs_f64()
    );
    Error::new(ErrorKind::Throttled, message).with_retry_after(wait)
}
