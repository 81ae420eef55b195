//! What is known of the nodes, their zones and the leaders.

use std::collections::BTreeMap;

use itertools::Itertools;
use tercet_model::{Error, NodeId, Result, ShardId};
use tercet_proto::v1::{Node, Topology};

use super::Destination;
use crate::dialer::Dialer;
use crate::link::{Link, STREAM_WINDOW_BYTES};

#[derive(Clone)]
pub(super) struct View {
    /// Never empty.
    routes: Vec<Route>,
    /// The endpoints of the connection string.
    seeds: Vec<String>,
    /// Those that any node listed in its latest answer, as of when some node last answered.
    nodes: BTreeMap<NodeId, Node>,
    leaders: BTreeMap<ShardId, NodeId>,
    dialer: Dialer,
    stream_window_bytes: u32,
}

#[derive(Clone)]
struct Route {
    link: Link,
    /// Unknown for an endpoint of the connection string until it answers or is advertised.
    node: Option<NodeId>,
    /// To the latest probe. It names leaders only for the shards that the node holds.
    answer: Option<Topology>,
}

/// What the outcome of a probe has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum News {
    None,
    /// A node answers that did not.
    Arrival,
    /// A node has stopped answering, or names other leaders than before.
    Upheaval,
}

impl View {
    pub(super) fn new(seeds: Vec<Link>, dialer: Dialer) -> Self {
        Self {
            seeds: seeds.iter().map(|link| link.address().to_owned()).collect(),
            routes: seeds
                .into_iter()
                .map(|link| Route { link, node: None, answer: None })
                .collect(),
            nodes: BTreeMap::new(),
            leaders: BTreeMap::new(),
            dialer,
            stream_window_bytes: STREAM_WINDOW_BYTES,
        }
    }

    /// Takes in the first answer, and puts the seed that gave it first.
    pub(super) fn start_from(&mut self, seed: usize, topology: Topology) {
        self.routes.swap(0, seed);
        self.learn(&self.seeds[seed].clone(), Some(topology));
    }

    pub(super) fn reconnected(&self, stream_window_bytes: u32) -> Self {
        let mut view = Self { stream_window_bytes, ..self.clone() };
        for Route { link, .. } in &mut view.routes {
            *link = Link::new(link.address(), &self.dialer, stream_window_bytes)
                .expect("the address has a link already");
        }
        view
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Link> {
        self.routes.iter().map(|route| &route.link)
    }

    pub(super) fn node_in(&self, zone: &str) -> Result<NodeId> {
        let found = self.nodes.iter().find(|(_, node)| node.zone == zone);
        found.map(|(&id, _)| id).ok_or_else(|| {
            let zones = self.nodes.values().map(|node| &node.zone).unique().join(", ");
            Error::invalid(format!("the cluster has no zone {zone:?}; its zones are {zones}"))
        })
    }

    pub(super) fn zone_of(&self, node: NodeId) -> Option<&str> {
        self.nodes.get(&node).map(|node| node.zone.as_str())
    }

    /// The best live link for a destination.
    pub(super) fn best(&self, Destination { shard, zone }: &Destination) -> Option<&Link> {
        let leader = self.leaders.get(shard).copied();
        let live = || self.routes.iter().filter(|route| route.link.is_up());
        let near = || {
            let zone_of = |route: &Route| self.zone_of(route.node?);
            live().filter(move |route| zone.is_some() && zone_of(route) == zone.as_deref())
        };
        // A node that is cut off from its peers still answers probes, but has no new events.
        let holder = near().find(|route| route.claim(*shard).is_some_and(|it| Some(it) == leader));
        let best = holder
            .or_else(|| near().find(|route| route.answer.is_none()))
            .or_else(|| live().find(|route| leader.is_some() && route.node == leader));
        best.map(|route| &route.link)
    }

    /// Takes in what a probe of `address` has brought.
    pub(super) fn learn(&mut self, address: &str, answer: Option<Topology>) -> News {
        let Some(route) = self.route_to(address) else { return News::None };
        let news = match (&route.answer, &answer) {
            (None, None) => News::None,
            (None, Some(_)) => News::Arrival,
            (Some(old), Some(new)) if old.leaders == new.leaders => News::None,
            (Some(_), _) => News::Upheaval,
        };
        route.node = answer.as_ref().map(|it| NodeId(it.this_node)).or(route.node);
        route.answer = answer;

        self.leaders = agreed_leaders(self.answers());
        let listed = self.answers().flat_map(|answer| &answer.nodes);
        let nodes: BTreeMap<_, _> = listed.map(|node| (NodeId(node.id), node.clone())).collect();
        if nodes.is_empty() {
            // The cluster may be back at an endpoint that was forgotten with its node.
            self.seeds.clone().iter().for_each(|seed| self.add_route(seed, None));
        } else {
            self.follow(nodes);
        }
        news
    }

    fn answers(&self) -> impl Iterator<Item = &Topology> {
        self.routes.iter().filter_map(|route| route.answer.as_ref())
    }

    /// Forgets the nodes and addresses that are gone, and finds a way to each node.
    fn follow(&mut self, nodes: BTreeMap<NodeId, Node>) {
        self.routes.retain(|Route { link, node, answer }| {
            let is_current = |node: &Node| {
                node.address == link.address() || self.seeds.iter().any(|it| it == link.address())
            };
            answer.is_some() || node.is_none_or(|id| nodes.get(&id).is_some_and(is_current))
        });
        for (&id, node) in &nodes {
            // An address that works is kept: behind NAT the advertised one may not.
            if !self.routes.iter().any(|route| route.node == Some(id) && route.link.is_up()) {
                self.add_route(&node.address, Some(id));
            }
        }
        self.nodes = nodes;
    }

    fn add_route(&mut self, address: &str, node: Option<NodeId>) {
        if let Some(route) = self.route_to(address) {
            route.node = route.node.or(node);
        } else if let Ok(link) = Link::new(address, &self.dialer, self.stream_window_bytes) {
            self.routes.push(Route { link, node, answer: None });
        }
    }

    fn route_to(&mut self, address: &str) -> Option<&mut Route> {
        self.routes.iter_mut().find(|route| route.link.address() == address)
    }
}

impl Route {
    /// The leader that the node has named for `shard`.
    fn claim(&self, shard: ShardId) -> Option<NodeId> {
        self.answer.as_ref()?.leaders.get(&shard.0).copied().map(NodeId)
    }
}

/// For each shard, the leader that most nodes name: one that has just been deposed names itself.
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
mod tests;
