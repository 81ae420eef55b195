//! A little of everything that a cluster can hold.

use itertools::Itertools;
use tercet_proto::v1::{ProduceRequest, ProducerSequence};
use tercet_tests::Cluster;

use crate::support::*;

pub(super) async fn fill(cluster: &Cluster) {
    let steps = [
        ("hub create orders --partitions 2 --retention unlimited", ""),
        ("produce orders --partition 0", "a\nb\nc\n"),
        ("consume orders --group billing --count 2", ""),
        ("queue create jobs --lock 1h", ""),
        ("send jobs", "done\ndead\ndeferred\nactive\n"),
        ("receive jobs --count 1", ""),
        ("receive jobs --count 1 --then dead-letter", ""),
        ("receive jobs --count 1 --then defer", ""),
        ("send jobs --at 2200-01-01T00:00:00Z", "scheduled\n"),
        ("queue create carts --sessions --partitions 3", ""),
        ("send carts --session cart-1", "tea\nmilk\n"),
        ("session set-state carts cart-1 open", ""),
        ("queue create forwarded", ""),
        ("topic create news", ""),
        ("subscription create news/large --filter 'size > 9'", ""),
        ("subscription create news/all --forward-to forwarded", ""),
        ("send news --property size=10", "large\n"),
        ("send news --property size=1", "small\n"),
    ];
    for (words, input) in steps {
        run_on(cluster, words, input).await;
    }
}

/// Reads all of it, and goes on with it.
pub(super) async fn assert_whole(cluster: &Cluster) {
    run_on(cluster, "produce orders --partition 0", "d\n").await;
    run_on(cluster, "send news --property size=20", "larger\n").await;
    run_on(cluster, "send news --property size=2", "smaller\n").await;
    let expected = [
        ("consume orders", "a b c d"),
        ("consume orders --partition 0 --from 3", "d"),
        ("consume orders --group billing", "c d"),
        ("peek jobs --state deferred", "deferred"),
        ("peek jobs --state scheduled", "scheduled"),
        ("peek jobs --dead-letters", "dead"),
        ("receive jobs --count 1", "active"),
        ("session state carts cart-1", "open"),
        ("receive carts --session cart-1 --count 2", "tea milk"),
        ("peek news/large", "large larger"),
        ("receive forwarded --count 4 --wait 90s", "large small larger smaller"),
    ];
    for (words, bodies) in expected {
        assert_eq!(run(cluster, words).await.split_whitespace().join(" "), bodies, "{words}");
    }
    run(cluster, "queue create new").await;
    assert_eq!(run(cluster, "peek new").await, "");
}

/// A batch that a producer sends, and may send again.
pub(super) fn repeatable(hub: &TestHub) -> ProduceRequest {
    let producer = Some(ProducerSequence { id: 42, sequence: 1, previous: None });
    ProduceRequest { producer, ..hub.routed(0, numbered(0..3, SMALL)) }
}
