//! Which node to call.
//!
//! Any node takes any call, so a stale view costs a hop and never an error. A background task
//! keeps the view fresh by probing every node, which also closes their circuit breakers.

use std::collections::BTreeMap;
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

use crate::link::Link;
use crate::token::Signer;

const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Router {
    view: watch::Receiver<View>,
    _prober: Arc<AbortOnDropHandle<()>>,
}

impl Router {
    /// Learns the cluster from the first endpoint that answers. Tries each of them once.
    pub(crate) async fn discover(connection: &ConnectionString) -> Result<Self> {
        let signer = Signer::new(connection.clone());
        let seeds = connection.endpoints.iter().unique();
        let seeds: Vec<_> =
            seeds.map(|address| Link::new(address, signer.clone())).try_collect()?;
        let (first, topology) = first_answer(&seeds).await?;

        let routes = seeds.into_iter().map(|link| Route { link, node: None }).collect();
        let mut view = View { routes, leaders: BTreeMap::new(), signer };
        view.routes.swap(0, first);
        view.learn(&[(0, topology)]);
        let (publisher, view) = watch::channel(view);
        let prober = AbortOnDropHandle::new(tokio::spawn(keep_probing(publisher)));
        Ok(Self { view, _prober: Arc::new(prober) })
    }

    /// The leader of `shard`, or the node `detours` places after it. Passes over nodes that are
    /// down, unless all are.
    pub(crate) fn pick(&self, shard: ShardId, detours: usize) -> Link {
        let view = self.view.borrow();
        let (before, from_leader) = view.routes.split_at(view.leader(shard).unwrap_or(0));
        let mut links = from_leader.iter().chain(before).map(|route| &route.link).collect_vec();
        if links.iter().any(|link| link.is_up()) {
            links.retain(|link| link.is_up());
        }
        links[detours % links.len()].clone()
    }

    /// Resolves when a later round of probes finds `shard` led by a live node other than `link`'s.
    pub(crate) fn leader_elsewhere(
        &self,
        shard: ShardId,
        link: &Link,
    ) -> impl Future<Output = ()> + use<> {
        let (mut view, link) = (self.view.clone(), link.clone());
        view.mark_unchanged();
        async move {
            while view.changed().await.is_ok() {
                let view = view.borrow();
                let leader = view.leader(shard).map(|index| view.routes[index].link.address());
                if leader.is_some_and(|leader| leader != link.address()) {
                    return;
                }
            }
            std::future::pending().await
        }
    }
}

async fn first_answer(seeds: &[Link]) -> Result<(usize, Topology)> {
    let mut probes: FuturesUnordered<_> = (seeds.iter().enumerate())
        .map(async |(index, link)| Ok((index, link.probe(FIRST_PROBE_TIMEOUT).await?)))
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

async fn keep_probing(view: watch::Sender<View>) {
    let mut rounds = interval_at(Instant::now() + PROBE_INTERVAL, PROBE_INTERVAL);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        let links = view.borrow().routes.iter().map(|route| route.link.clone()).collect_vec();
        let (up, down) = links.iter().enumerate().partition(|(_, link)| link.is_up());
        // News of a leader does not wait for a node that is known to be silent.
        let learn = probe_all(up).map(|answers| view.send_modify(|view| view.learn(&answers)));
        tokio::join!(learn, probe_all(down));
    }
}

async fn probe_all(links: Vec<(usize, &Link)>) -> Vec<(usize, Topology)> {
    let probes = links.iter().map(|(_, link)| link.probe(PROBE_TIMEOUT)).collect_vec();
    let answers = links.iter().zip(join_all(probes).await);
    answers.filter_map(|(&(index, _), answer)| Some((index, answer.ok()?))).collect()
}

struct View {
    /// Never empty, and only ever appended to.
    routes: Vec<Route>,
    leaders: BTreeMap<ShardId, NodeId>,
    signer: Signer,
}

struct Route {
    link: Link,
    /// Unknown for an endpoint of the connection string until it answers or is advertised.
    node: Option<NodeId>,
}

impl View {
    /// The index of a live route to the leader of `shard`.
    fn leader(&self, shard: ShardId) -> Option<usize> {
        let leader = *self.leaders.get(&shard)?;
        self.routes.iter().position(|route| route.node == Some(leader) && route.link.is_up())
    }

    /// Takes in what the routes at these indexes answered.
    fn learn(&mut self, answers: &[(usize, Topology)]) {
        for (index, topology) in answers {
            self.routes[*index].node = Some(NodeId(topology.this_node));
        }
        for node in answers.iter().flat_map(|(_, topology)| &topology.nodes) {
            self.advertise(NodeId(node.id), &node.address);
        }
        self.leaders = agreed_leaders(answers.iter().map(|(_, topology)| topology));
    }

    fn advertise(&mut self, node: NodeId, address: &str) {
        // An address that works is kept: behind NAT the advertised one may not.
        if self.routes.iter().any(|route| route.node == Some(node) && route.link.is_up()) {
            return;
        }
        if let Some(route) = self.routes.iter_mut().find(|route| route.link.address() == address) {
            route.node.get_or_insert(node);
        } else if let Ok(link) = Link::new(address, self.signer.clone()) {
            self.routes.push(Route { link, node: Some(node) });
        }
    }
}

/// For each shard, the leader that most nodes name: one that is cut off still names itself.
fn agreed_leaders<'a>(answers: impl Iterator<Item = &'a Topology>) -> BTreeMap<ShardId, NodeId> {
    let claims = answers.unique_by(|answer| answer.this_node).flat_map(|answer| &answer.leaders);
    let rising_support =
        claims.counts().into_iter().sorted_by_key(|&(claim, count)| (count, claim));
    let mut leaders = BTreeMap::new();
    for ((&shard, &node), _) in rising_support {
        leaders.insert(ShardId(shard), NodeId(node));
    }
    leaders
}

#[cfg(test)]
mod tests {
    use tercet_proto::v1::Node;

    use super::*;

    fn answer(this_node: u32, leaders: &[(u32, u32)]) -> Topology {
        let node = |id| Node { id, address: format!("127.0.0.1:{id}"), ..Node::default() };
        let (nodes, leaders) = ((1..=3).map(node).collect(), leaders.iter().copied().collect());
        Topology { this_node, nodes, leaders, ..Topology::default() }
    }

    #[test]
    fn a_deposed_leader_is_outvoted() {
        let answers = [answer(3, &[(1, 3), (2, 1)]), answer(1, &[(1, 2)]), answer(2, &[(1, 2)])];
        let expected = [(ShardId(1), NodeId(2)), (ShardId(2), NodeId(1))];
        assert_eq!(agreed_leaders(answers.iter()), expected.into());
    }

    #[tokio::test]
    async fn one_endpoint_teaches_the_others_and_keeps_its_own_address() {
        let connection = "Endpoint=sb://localhost:2;SharedAccessKeyName=n;SharedAccessKey=k";
        let signer = Signer::new(connection.parse().unwrap());
        let seed = Route { link: Link::new("localhost:2", signer.clone()).unwrap(), node: None };
        let mut view = View { routes: vec![seed], leaders: BTreeMap::new(), signer };

        view.learn(&[(0, answer(2, &[(1, 3)]))]);

        let addresses = view.routes.iter().map(|route| route.link.address()).collect_vec();
        assert_eq!(addresses, ["localhost:2", "127.0.0.1:1", "127.0.0.1:3"]);
        assert_eq!((view.leader(ShardId(1)), view.leader(ShardId(2))), (Some(2), None));
    }
}
