//! Which node to call.
//!
//! Any node takes any call, so a stale view costs a hop and never an error. The [`prober`] keeps
//! the [`view`] fresh, which also closes the nodes' circuit breakers. The answers set the [`clock`].

mod clock;
mod prober;
mod view;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use tercet_model::{ConnectionString, Error, ErrorKind, NodeId, Result, ShardId};
use tercet_proto::v1::Topology;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::clock::Clock;
use self::view::View;
use crate::dialer::Dialer;
use crate::link::{Link, STREAM_WINDOW_BYTES};

const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A load balancer that has yet to notice a dead node passes the next connection to another.
const FIRST_ROUNDS: u32 = 4;
/// How long a stream stays with a node that it took because the best one failed it.
const DETOUR: Duration = Duration::from_secs(1);

/// Where a call is best served: by the shard's replica in `zone` while that is fit, and else by its
/// leader.
#[derive(Clone)]
pub(crate) struct Destination {
    pub shard: ShardId,
    pub zone: Option<Arc<str>>,
}

impl From<ShardId> for Destination {
    fn from(shard: ShardId) -> Self {
        Self { shard, zone: None }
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
        let (began, mut rounds) = (Instant::now(), 1..FIRST_ROUNDS);
        let (first, topology) = loop {
            let is_worth_another = |error: &Error| {
                error.kind().is_transient() && began.elapsed() < 2 * FIRST_PROBE_TIMEOUT
            };
            match first_answer(&seeds, &clock, connection.plain_text).await {
                Err(error) if is_worth_another(&error) && rounds.next().is_some() => {}
                answer => break answer?,
            }
        };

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
        let prober = AbortOnDropHandle::new(tokio::spawn(prober::run(publisher, clock.clone())));
        Self { view, clock, _prober: Arc::new(prober) }
    }

    /// A node in `zone`.
    pub(crate) fn node_in(&self, zone: &str) -> Result<NodeId> {
        self.view.borrow().node_in(zone)
    }

    /// For a [`Destination`]. Fails unless the cluster has that zone.
    pub(crate) fn zone(&self, name: Option<&str>) -> Result<Option<Arc<str>>> {
        name.map(|name| self.node_in(name).map(|_| name.into())).transpose()
    }

    pub(crate) fn zone_of(&self, node: NodeId) -> Option<String> {
        self.view.borrow().zone_of(node).map(str::to_owned)
    }

    /// The best node for `destination`, or the one `detours` places after it. Passes over nodes
    /// that are down, unless all are.
    pub(crate) fn pick(&self, destination: Destination, detours: usize) -> Link {
        let view = self.view.borrow();
        let mut links = view.links().collect_vec();
        let best = view.best(&destination).map(Link::address);
        let first = links.iter().position(|link| Some(link.address()) == best);
        links.rotate_left(first.unwrap_or(0));
        if links.iter().any(|link| link.is_up()) {
            links.retain(|link| link.is_up());
        }
        links[detours % links.len()].clone()
    }

    /// Resolves when a stream to `destination` should leave `link` for a better one.
    pub(crate) fn better_elsewhere(
        &self,
        destination: Destination,
        link: &Link,
    ) -> impl Future<Output = ()> + use<> {
        let (passed_over, since) = (self.view.borrow().best(&destination).cloned(), Instant::now());
        self.other_is_best(destination, link, move |link, best| {
            let is_news = passed_over.as_ref().is_none_or(|it| it.address() != best.address());
            is_news || !link.is_up() || since.elapsed() >= DETOUR
        })
    }

    /// Awaits a `call` over `link`, unless that node is found silent while another can take it.
    /// A mere change of leader leaves the call alone, since ending it would put it in doubt.
    pub(crate) async fn unless_silent<T>(
        &self,
        shard: ShardId,
        link: &Link,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            outcome = call => outcome,
            () = self.other_is_best(shard.into(), link, |link, _| !link.is_up()) => Err(link.silence()),
        }
    }

    /// Resolves when later probes show a best link other than `link`, and the two meet `condition`.
    fn other_is_best<F: Fn(&Link, &Link) -> bool>(
        &self,
        destination: Destination,
        link: &Link,
        condition: F,
    ) -> impl Future<Output = ()> + use<F> {
        let (mut view, link) = (self.view.clone(), link.clone());
        view.mark_unchanged();
        async move {
            let is_better =
                move |best: &Link| best.address() != link.address() && condition(&link, best);
            while view.changed().await.is_ok() {
                if view.borrow().best(&destination).is_some_and(&is_better) {
                    return;
                }
            }
            std::future::pending().await
        }
    }
}

async fn first_answer(seeds: &[Link], clock: &Clock, is_plain: bool) -> Result<(usize, Topology)> {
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
        let was_dropped = failures.iter().any(|it| it.kind() == ErrorKind::OutcomeUnknown);
        let advice = if is_plain && was_dropped {
            ", that this is its port for clients, and that it allows this address and plain text"
        } else {
            ""
        };
        Error::unavailable(format!(
            "no node answers ({causes}); check that the cluster is running{advice}"
        ))
    }))
}
