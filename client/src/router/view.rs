//! What is known of the nodes, their zones and the leaders.

use std::collections::BTreeMap;

use itertools::Itertools;
use tercet_model::{Error, NodeId, Result, ShardId};
use tercet_proto::v1::Topology;

use super::Destination;
use crate::dialer::Dialer;
use crate::link::{Link, STREAM_WINDOW_BYTES};

#[derive(Clone)]
pub(super) struct View {
    /// Never empty, and only ever appended to.
    routes: Vec<Route>,
    zones: BTreeMap<NodeId, String>,
    leaders: BTreeMap<ShardId, NodeId>,
    /// By node, the leaders that it named when it last answered.
    claims: BTreeMap<NodeId, BTreeMap<u32, u32>>,
    dialer: Dialer,
    stream_window_bytes: u32,
}

#[derive(Clone)]
struct Route {
    link: Link,
    /// Unknown for an endpoint of the connection string until it answers or is advertised.
    node: Option<NodeId>,
}

impl View {
    pub(super) fn new(seeds: Vec<Link>, dialer: Dialer) -> Self {
        Self {
            routes: seeds.into_iter().map(|link| Route { link, node: None }).collect(),
            zones: BTreeMap::new(),
            leaders: BTreeMap::new(),
            claims: BTreeMap::new(),
            dialer,
            stream_window_bytes: STREAM_WINDOW_BYTES,
        }
    }

    /// Takes in the first answer, and puts the seed that gave it first.
    pub(super) fn start_from(&mut self, seed: usize, topology: Topology) {
        self.routes.swap(0, seed);
        self.learn(&[(0, topology)]);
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
        let found = self.zones.iter().find(|&(_, name)| name == zone);
        found.map(|(&node, _)| node).ok_or_else(|| {
            let zones = self.zones.values().unique().join(", ");
            Error::invalid(format!("the cluster has no zone {zone:?}; its zones are {zones}"))
        })
    }

    pub(super) fn zone_of(&self, node: NodeId) -> Option<&str> {
        self.zones.get(&node).map(String::as_str)
    }

    /// The index of the best live link for a destination.
    pub(super) fn best(&self, Destination { shard, home }: Destination) -> Option<usize> {
        let leader = self.leaders.get(&shard).copied();
        // A node that is cut off from its peers still answers probes, but has no new events.
        let is_in_touch = |node: &NodeId| {
            let claims = self.claims.get(node);
            claims.is_none_or(|claims| claims.get(&shard.0).copied().map(NodeId) == leader)
        };
        home.filter(is_in_touch).into_iter().chain(leader).find_map(|node| self.live_route(node))
    }

    fn live_route(&self, node: NodeId) -> Option<usize> {
        self.routes.iter().position(|route| route.node == Some(node) && route.link.is_up())
    }

    /// Takes in what the links at these indexes answered.
    pub(super) fn learn(&mut self, answers: &[(usize, Topology)]) {
        for (index, topology) in answers {
            self.routes[*index].node = Some(NodeId(topology.this_node));
            self.claims.insert(NodeId(topology.this_node), topology.leaders.clone());
        }
        for node in answers.iter().flat_map(|(_, topology)| &topology.nodes) {
            self.zones.insert(NodeId(node.id), node.zone.clone());
            self.advertise(NodeId(node.id), &node.address);
        }
        self.leaders = agreed_leaders(answers.iter().map(|(_, topology)| topology));
    }

    fn advertise(&mut self, node: NodeId, address: &str) {
        // An address that works is kept: behind NAT the advertised one may not.
        if self.live_route(node).is_some() {
            return;
        }
        if let Some(route) = self.routes.iter_mut().find(|route| route.link.address() == address) {
            route.node.get_or_insert(node);
        } else if let Ok(link) = Link::new(address, &self.dialer, self.stream_window_bytes) {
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
        let node = |id| Node { id, zone: format!("z{id}"), address: format!("127.0.0.1:{id}") };
        let (nodes, leaders) = ((1..=3).map(node).collect(), leaders.iter().copied().collect());
        Topology { this_node, nodes, leaders, ..Topology::default() }
    }

    /// As node 2 tells it: node 3 leads shard 1.
    fn view() -> View {
        let connection = "Endpoint=sb://localhost:2;SharedAccessKeyName=n;SharedAccessKey=k";
        let dialer = Dialer::new(&connection.parse().unwrap(), crate::dialer::over_tcp());
        let seed = Link::new("localhost:2", &dialer, STREAM_WINDOW_BYTES).unwrap();
        let mut view = View::new(vec![seed], dialer);
        view.start_from(0, answer(2, &[(1, 3)]));
        view
    }

    #[test]
    fn a_deposed_leader_is_outvoted() {
        let answers = [answer(3, &[(1, 3), (2, 1)]), answer(1, &[(1, 2)]), answer(2, &[(1, 2)])];
        let expected = [(ShardId(1), NodeId(2)), (ShardId(2), NodeId(1))];
        assert_eq!(agreed_leaders(answers.iter()), expected.into());
    }

    #[tokio::test]
    async fn one_endpoint_teaches_the_others_and_keeps_its_own_address() {
        let view = view();
        let addresses = view.links().map(Link::address).collect_vec();
        assert_eq!(addresses, ["localhost:2", "127.0.0.1:1", "127.0.0.1:3"]);
        assert_eq!([1, 2].map(|shard| view.best(ShardId(shard).into())), [Some(2), None]);
    }

    #[tokio::test]
    async fn a_zone_is_preferred_to_the_leader_unless_it_has_lost_touch() {
        let mut view = view();
        let near = Destination { shard: ShardId(1), home: view.node_in("z1").ok() };
        assert_eq!(view.best(near), Some(1));
        view.learn(&[(0, answer(2, &[(1, 3)])), (1, answer(1, &[]))]);
        assert_eq!(view.best(near), Some(2));
        assert!(view.node_in("z4").unwrap_err().message().ends_with("z1, z2, z3"));
    }
}
