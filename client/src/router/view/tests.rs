use std::ops::RangeInclusive;

use super::*;

const SEED: &str = "localhost:2";

fn address(id: u32) -> String {
    if id == 2 { SEED.to_owned() } else { format!("127.0.0.1:{id}") }
}

/// Nodes 1 and 4 lie in zone z1, 2 and 5 in z2, and so on.
fn answer(this_node: u32, ids: RangeInclusive<u32>, leaders: &[(u32, u32)]) -> Topology {
    let zone = |id| format!("z{}", (id - 1) % 3 + 1);
    let node = |id| Node { id, zone: zone(id), address: format!("127.0.0.1:{id}") };
    let (nodes, leaders) = (ids.map(node).collect(), leaders.iter().copied().collect());
    Topology { this_node, nodes, leaders, ..Topology::default() }
}

/// As node 2 tells it: node 3 leads shard 1.
fn view(ids: RangeInclusive<u32>) -> View {
    let connection = "Endpoint=sb://localhost:2;SharedAccessKeyName=n;SharedAccessKey=k";
    let dialer = Dialer::new(&connection.parse().unwrap(), crate::dialer::over_tcp()).unwrap();
    let mut view = View::new(vec![Link::new(SEED, &dialer, STREAM_WINDOW_BYTES).unwrap()], dialer);
    view.start_from(0, answer(2, ids, &[(1, 3)]));
    view
}

impl View {
    fn hear(&mut self, id: u32, ids: RangeInclusive<u32>, leaders: &[(u32, u32)]) -> News {
        self.learn(&address(id), Some(answer(id, ids, leaders)))
    }

    fn best_for(&self, shard: u32, zone: Option<&str>) -> Option<String> {
        let destination = Destination { shard: ShardId(shard), zone: zone.map(Into::into) };
        self.best(&destination).map(|link| link.address().to_owned())
    }

    fn addresses(&self) -> Vec<&str> {
        self.links().map(Link::address).collect()
    }
}

#[tokio::test]
async fn one_endpoint_teaches_the_others_and_keeps_its_own_address() {
    let view = view(1..=3);
    assert_eq!(view.addresses(), [2, 1, 3].map(address));
    assert_eq!([1, 2].map(|shard| view.best_for(shard, None)), [Some(address(3)), None]);
}

#[tokio::test]
async fn a_deposed_leader_is_outvoted_before_its_probe_fails() {
    let mut view = view(1..=3);
    assert_eq!(view.hear(3, 1..=3, &[(1, 3)]), News::Arrival);
    assert_eq!(view.hear(2, 1..=3, &[(1, 3)]), News::None);
    assert_eq!(view.hear(2, 1..=3, &[(1, 1)]), News::Upheaval);
    view.hear(1, 1..=3, &[(1, 1)]);
    assert_eq!(view.best_for(1, None), Some(address(1)));
    assert_eq!([(); 2].map(|()| view.learn(&address(3), None)), [News::Upheaval, News::None]);
}

#[tokio::test]
async fn a_zone_is_served_by_its_node_that_holds_the_shard_unless_that_has_lost_touch() {
    let mut view = view(1..=6);
    assert_eq!(view.best_for(1, Some("z1")), Some(address(1)));
    view.hear(1, 1..=6, &[(2, 1)]);
    view.hear(4, 1..=6, &[(1, 3)]);
    assert_eq!([1, 2].map(|it| view.best_for(it, Some("z1"))), [4, 1].map(|it| Some(address(it))));
    view.hear(4, 1..=6, &[]);
    assert_eq!(view.best_for(1, Some("z1")), Some(address(3)));
    assert!(view.node_in("z4").unwrap_err().message().ends_with("z1, z2, z3"));
}

#[tokio::test]
async fn a_node_is_forgotten_once_nobody_lists_it_but_an_endpoint_remains_the_last_resort() {
    let mut view = view(1..=4);
    view.hear(3, 3..=4, &[]);
    assert_eq!(view.addresses(), [2, 1, 3, 4].map(address));
    view.learn(SEED, None);
    assert_eq!(view.addresses(), [3, 4].map(address));
    assert_eq!(view.zone_of(NodeId(2)), None);

    view.learn(&address(3), None);
    assert_eq!(view.addresses(), [3, 4, 2].map(address));
}
