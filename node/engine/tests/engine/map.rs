//! The map, under any sequence of changes and outages.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tercet_engine::map::{Map, Member, Phase, Presence, ShardKind};
use tercet_model::{ErrorKind, NodeId, ShardId};

fn member(id: u32, zone: u32) -> Member {
    let (client_address, peer_address) = (format!("node{id}:1"), format!("node{id}:2"));
    Member {
        id: NodeId(id),
        zone: zone.to_string(),
        client_address,
        peer_address,
        kafka_address: None,
    }
}

/// Nodes from 1 to `count`, dealt over three zones.
fn founded(count: u32, shards: u32) -> Map {
    let mut map = Map::draft((1..=count).map(|id| member(id, id % 3)), shards);
    come_to_rest(&mut map, &|_| Presence::Up);
    map
}

/// Lets every move happen, and returns how many replicas were copied.
fn come_to_rest(map: &mut Map, presence: &dyn Fn(NodeId) -> Presence) -> usize {
    let mut copied = 0;
    for _ in 0..10_000 {
        for (id, placement) in map.clone().placements() {
            map.settle(id, &placement.voters);
        }
        if map.is_balanced(presence) {
            return copied;
        }
        let before = map.clone();
        map.balance(presence);
        let pairs = map.shards.iter().zip(&before.shards);
        copied += pairs.map(|(new, old)| new.voters.difference(&old.voters).count()).sum::<usize>();
    }
    panic!("the moves never end: {map:?}");
}

fn replica_counts(map: &Map) -> BTreeSet<usize> {
    map.nodes.keys().map(|&node| map.replica_count(node)).collect()
}

#[test]
fn three_nodes_hold_everything_and_lead_in_turn() {
    let map = founded(3, 3);
    assert_eq!(map.shards.iter().map(|it| it.leader.0).collect_vec(), [1, 1, 2, 3, 1, 2, 3]);
    assert_eq!(replica_counts(&map), [7].into());
    assert_eq!(map.open_shards(ShardKind::Queues), [4, 5, 6].map(ShardId));
}

#[test]
fn growing_to_nine_nodes_moves_only_what_the_new_ones_get_and_spreads_each_kind() {
    let mut map = founded(3, 9);
    (4..=9).for_each(|id| map.add_node(member(id, id % 3)).unwrap());
    let copied = come_to_rest(&mut map, &|_| Presence::Up);
    assert_eq!(copied, (4..=9).map(|id| map.replica_count(NodeId(id))).sum::<usize>());
    for kind in [ShardKind::Hubs, ShardKind::Queues] {
        let voters = map.shards.iter().filter(|it| it.kind == kind).flat_map(|it| &it.voters);
        assert_eq!(voters.counts().into_values().collect_vec(), [3; 9]);
    }
    let leads = map.shards.iter().map(|it| it.leader).counts();
    assert!(leads.len() == 9 && leads.values().all(|&count| count <= 3), "{leads:?}");
}

#[test]
fn a_node_that_stays_silent_is_replaced_only_within_its_zone() {
    let gone = |node: NodeId| if node.0 == 1 { Presence::Gone } else { Presence::Up };
    let (mut small, mut large) = (founded(3, 3), founded(6, 3));
    assert_eq!(come_to_rest(&mut small, &gone), 0);
    let silent = |node: NodeId| if node.0 == 1 { Presence::Silent } else { Presence::Up };
    assert_eq!(come_to_rest(&mut large, &silent), 0);
    come_to_rest(&mut large, &gone);
    assert_eq!([1, 4].map(|id| large.replica_count(NodeId(id))), [0, 7]);
}

#[test]
fn a_full_node_is_relieved_of_replicas_and_given_none() {
    let full = |node: NodeId| if node.0 <= 4 { Presence::Full } else { Presence::Up };
    let mut map = founded(3, 3);
    (4..=5).for_each(|id| map.add_node(member(id, id % 3)).unwrap());
    come_to_rest(&mut map, &full);
    assert_eq!(map.replica_count(NodeId(4)), 0);
    assert!(map.replica_count(NodeId(5)) >= 3);
}

#[test]
fn a_node_takes_in_one_replica_at_a_time_even_while_a_zone_is_down() {
    let zone_down =
        |node: NodeId| if node.0.is_multiple_of(3) { Presence::Silent } else { Presence::Up };
    let mut map = founded(6, 3);
    map.drain_node(NodeId(1), false).unwrap();
    (0..10).for_each(|_| map.balance(&zone_down));
    assert_eq!(map.shards.iter().flat_map(|it| &it.arriving).collect_vec(), [&NodeId(4)]);
}

#[test]
fn a_zone_is_given_up_only_on_request_and_an_id_is_never_used_again() {
    let mut map = founded(3, 1);
    assert_eq!(map.drain_node(NodeId(3), false).unwrap_err().kind(), ErrorKind::LimitReached);
    map.drain_node(NodeId(3), true).unwrap();
    assert_eq!(map.remove_node(NodeId(3)).unwrap_err().kind(), ErrorKind::Conflict);
    come_to_rest(&mut map, &|_| Presence::Up);
    map.remove_node(NodeId(3)).unwrap();
    assert!(map.add_node(member(3, 0)).unwrap_err().message().contains("another id"));
    let clash = Member { id: NodeId(4), ..member(2, 0) };
    assert_eq!(map.add_node(clash).unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn a_new_shard_takes_nothing_until_it_is_founded_and_changes_no_retry() {
    let mut map = founded(3, 1);
    let one_down = |node: NodeId| if node.0 == 1 { Presence::Silent } else { Presence::Up };
    assert_eq!(map.grow_to(2, &one_down).unwrap_err().kind(), ErrorKind::Conflict);
    map.grow_to(2, &|_| Presence::Up).unwrap();
    assert_eq!(map.open_shards(ShardKind::Hubs), [ShardId(1)]);
    come_to_rest(&mut map, &|_| Presence::Up);
    assert_eq!(map.open_shards(ShardKind::Hubs), [1, 3].map(ShardId));
    assert_eq!(map.first_queue_shard(|count| 7 % count), ShardId(2));
}

#[derive(Clone, Debug)]
enum Step {
    Add(u32, u32),
    Drain(u32, bool),
    Remove(u32),
    Grow,
    Attend(u32, Presence),
    Balance,
    Settle(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let presence = prop::sample::select(&[Presence::Up, Presence::Silent, Presence::Gone][..]);
    prop_oneof![
        3 => (1..12u32, 0..4u32).prop_map(|(id, zone)| Step::Add(id, zone)),
        2 => (1..12u32, any::<bool>()).prop_map(|(id, may)| Step::Drain(id, may)),
        2 => (1..12u32).prop_map(Step::Remove),
        1 => Just(Step::Grow),
        2 => (1..12u32, presence).prop_map(|(id, presence)| Step::Attend(id, presence)),
        12 => Just(Step::Balance),
        8 => (0..16usize).prop_map(Step::Settle),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn replicas_stay_in_distinct_zones_and_none_is_dropped_while_it_is_needed(
        founders in prop::sample::select(&[1, 3, 5][..]),
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let (mut map, mut presences) = (founded(founders, 2), BTreeMap::new());
        for step in steps {
            let before = map.clone();
            match step {
                Step::Add(id, zone) if !map.nodes.contains_key(&NodeId(id)) => _ = map.add_node(member(id, zone)),
                Step::Add(id, _) => map.add_node(map.nodes[&NodeId(id)].clone()).unwrap(),
                Step::Drain(id, may) => _ = map.drain_node(NodeId(id), may),
                Step::Remove(id) => _ = map.remove_node(NodeId(id)),
                Step::Grow => map.grow_to(map.shard_count() + 1, &|_| Presence::Up).unwrap(),
                Step::Attend(id, presence) => _ = presences.insert(NodeId(id), presence),
                Step::Balance => map.balance(&|node| *presences.get(&node).unwrap_or(&Presence::Up)),
                Step::Settle(at) => {
                    let at = at % map.shards.len();
                    map.settle(ShardId(at as u32), &before.shards[at].voters);
                }
            }
            for (new, old) in map.shards.iter().zip(&before.shards) {
                prop_assert!(new.voters.iter().map(|id| &map.nodes[id].zone).all_unique());
                prop_assert!(new.voters.contains(&new.leader));
                prop_assert!(new.voters.len() >= old.voters.len().min(map.copies));
                prop_assert!(new.holders().all(|node| map.nodes.contains_key(&node)));
                let keeps_all = old.holders().all(|node| new.holders().contains(&node));
                prop_assert!(keeps_all || new.phase == Phase::Settled && new.voters == old.voters);
            }
        }
        come_to_rest(&mut map, &|_| Presence::Up);
        prop_assert!(map.shards.iter().all(|it| it.voters.len() == map.copies));
        prop_assert!(map.draining.iter().all(|&node| map.replica_count(node) == 0));
    }
}
