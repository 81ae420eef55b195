//! Clients that are too slow or too fast are made to wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::{StreamExt, stream};
use tercet_model::Position::Earliest;
use tercet_proto::v1::ProduceRequest;
use tercet_tests::{Node, in_time};

use crate::support::*;

async fn resident_bytes(node: &Node) -> usize {
    let mut ps = Program::new("ps");
    ps.0.args(["-o", "rss=", "-p", &node.pid().unwrap().to_string()]);
    ps.succeeds().await.trim().parse::<usize>().unwrap() * 1024
}

#[tokio::test]
async fn stalled_readers_hold_up_nobody_cost_little_memory_and_later_get_everything() {
    let cluster = one_node().await;
    let node = cluster.node(1);
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let mut stalled = Vec::new();
    for _ in 0..100 {
        stalled.push(hub.via(node).follow(Earliest).await);
    }

    // More readers than get full-sized deliveries, so the last of them get batches in parts.
    hub.produce_large(0, 0..512).await;
    hub.assert_everywhere(&cluster, 0..512).await;
    let resident = resident_bytes(node).await;
    assert!(resident < 512 * MIB, "the node holds {} MiB", resident / MIB);

    for reader in stalled.iter_mut().step_by(99) {
        reader.advance_to(0, 512).await;
        assert_numbers(&reader.numbers(0), 0..512);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_cannot_commit_stops_taking_batches() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let leader = hub.leader(&cluster, 0).await;
    let megabyte = ProduceRequest { producer: None, ..hub.routed(0, numbered(0..4, LARGE)) };
    cluster.others(leader).into_iter().for_each(Node::pause);

    let taken = Arc::new(AtomicUsize::new(0));
    let floods = (0..4).map(async |_| {
        let taken = taken.clone();
        let requests = stream::repeat(megabyte.clone()).take(500);
        let counted = requests.inspect(move |_| _ = taken.fetch_add(1, Relaxed));
        leader.hubs().produce_stream(counted).await?.into_inner().message().await
    });
    for answer in in_time("the floods to be refused", futures::future::join_all(floods)).await {
        assert!(error_of(answer.unwrap_err()).kind().is_transient());
    }
    let taken = taken.load(Relaxed);
    assert!(taken < 512, "the node took {taken} MB of the 2,000 on offer");
}
