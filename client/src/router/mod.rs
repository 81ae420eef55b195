//! Which node to call.
//!
//! Any node takes any call, so a stale view costs a hop and never an error. A background task
//! keeps the [`view`] fresh by probing every node, which also closes their circuit breakers. The
//! answers set the [`clock`].

mod clock;
mod view;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use tercet_model::{ConnectionString, Error, NodeId, Result, ShardId};
use tercet_proto::v1::Topology;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::task::AbortOnDropHandle;

use self::clock::Clock;
use self::view::View;
use crate::dialer::Dialer;
use crate::link::{Link, STREAM_WINDOW_BYTES};

const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Where a call is best served: at `home` while that node is fit, and else by the shard's leader.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub shard: ShardId,
    pub home: Option<NodeId>,
}

impl From<ShardId> for Destination {
    fn from(shard: ShardId) -> Self {
        Self { shard, home: None }
    }
}

#[derive(Clone)]
pub(crate) struct Router {
    view: watch::Receiver<View>,
    pub clock: Arc<Clock>,
    _prober: Arc<AbortOnDropHandle<()>>,
}

impl Router {
    /// Learns the cluster from the first endpoint that answers. Tries each of them once.
    pub(crate) async fn discover(connection: &ConnectionString, dialer: Dialer) -> Result<Self> {
        let seeds = connection.endpoints.iter().unique();
        let link = |address: &String| Link::new(address, &dialer, STREAM_WINDOW_BYTES);
        let seeds: Vec<_> = seeds.map(link).try_collect()?;
        let clock = Arc::<Clock>::default();
        let (first, topology) = first_answer(&seeds, &clock).await?;

        let mut view = View::new(seeds, dialer);
        view.start_from(first, topology);
        Ok(Self::watching(view, clock))
    }

    /// A router that knows what this one does, and has connections of its own.
    pub(crate) fn reconnected(&self, stream_window_bytes: u32) -> Self {
        Self::watching(self.view.borrow().reconnected(stream_window_bytes), self.clock.clone())
    }

    fn watching(view: View, clock: Arc<Clock>) -> Self {
        let (publisher, view) = watch::channel(view);
        let prober = AbortOnDropHandle::new(tokio::spawn(keep_probing(publisher, clock.clone())));
        Self { view, clock, _prober: Arc::new(prober) }
    }

    /// The node in `zone`.
    pub(crate) fn node_in(&self, zone: &str) -> Result<NodeId> {
        self.view.borrow().node_in(zone)
    }

    pub(crate) fn zone_of(&self, node: NodeId) -> Option<String> {
        self.view.borrow().zone_of(node).map(str::to_owned)
    }

    /// The best node for `destination`, or the one `detours` places after it. Passes over nodes
    /// that are down, unless all are.
    pub(crate) fn pick(&self, destination: Destination, detours: usize) -> Link {
        let view = self.view.borrow();
        let mut links = view.links().collect_vec();
        links.rotate_left(view.best(destination).unwrap_or(0));
        if links.iter().any(|link| link.is_up()) {
            links.retain(|link| link.is_up());
        }
        links[detours % links.len()].clone()
    }

    /// Resolves when a later round of probes finds a better node for `destination` than `link`'s.
    pub(crate) fn better_elsewhere(
        &self,
        destination: Destination,
        link: &Link,
    ) -> impl Future<Output = ()> + use<> {
        let (mut view, link) = (self.view.clone(), link.clone());
        view.mark_unchanged();
        async move {
            while view.changed().await.is_ok() {
                let view = view.borrow();
                let best = view.best(destination).and_then(|index| view.links().nth(index));
                if best.is_some_and(|best| best.address() != link.address()) {
                    return;
                }
            }
            std::future::pending().await
        }
    }
}

async fn first_answer(seeds: &[Link], clock: &Clock) -> Result<(usize, Topology)> {
    let mut probes: FuturesUnordered<_> = (seeds.iter().enumerate())
        .map(async |(index, link)| {
            Ok((index, clock.set_by(link.probe(FIRST_PROBE_TIMEOUT)).await?))
        })
        .collect();
    let mut failures: Vec<Error> = Vec::new();
    while let Some(answer) = probes.next().await {
        match answer {
            Ok(answer) => return Ok(answer),
            Err(failure) => failures.push(failure),
        }
    }
    // A node's own refusal, such as of the key, says more than its dead neighbours do.
    let refusal = failures.iter().find(|failure| !failure.kind().is_transient()).cloned();
    Err(refusal.unwrap_or_else(|| {
        let causes = failures.iter().join("; ");
        Error::unavailable(format!("no node answers ({causes}); check that the cluster is running"))
    }))
}

async fn keep_probing(view: watch::Sender<View>, clock: Arc<Clock>) {
    let mut rounds = interval_at(Instant::now() + PROBE_INTERVAL, PROBE_INTERVAL);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        let links = view.borrow().links().cloned().collect_vec();
        let (up, down) = links.iter().enumerate().partition(|(_, link)| link.is_up());
        // News of a leader does not wait for a node that is known to be silent.
        let learn =
            probe_all(up, &clock).map(|answers| view.send_modify(|view| view.learn(&answers)));
        tokio::join!(learn, probe_all(down, &clock));
    }
}

async fn probe_all(links: Vec<(usize, &Link)>, clock: &Clock) -> Vec<(usize, Topology)> {
    let probes =
        links.iter().map(|(_, link)| clock.set_by(link.probe(PROBE_TIMEOUT))).collect_vec();
    let answers = links.iter().zip(join_all(probes).await);
    answers.filter_map(|(&(index, _), answer)| Some((index, answer.ok()?))).collect()
}
