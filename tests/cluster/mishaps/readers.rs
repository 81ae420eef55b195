//! Readers whose node has fallen behind the truth, or who have themselves.

use futures::TryStreamExt;
use tercet_client::{ConsumeOptions, NodeId, Received};
use tercet_proto::v1::{CreateHubRequest, GetGroupProgressRequest};
use tercet_tests::{Condition, Network, in_time};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_cut_off_serves_no_checkpoint_that_has_been_replaced() {
    let cluster = three_nodes().await;
    let network = Network::of(&cluster).await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..9).await;
    hub.checkpoint("", &[(0, 5)]).await.unwrap();
    let former = hub.leader(&cluster, 0).await;

    network.isolate(former.id(), Condition::BlackHole);
    hub.via(cluster.others(former)[0]).checkpoint("", &[(0, 9)]).await.unwrap();
    let request = GetGroupProgressRequest { hub: hub.name(), group: String::new() };
    let answer = former.hubs().get_group_progress(request).await.map_err(error_of);
    assert!(answer.as_ref().is_err_and(|error| error.kind().is_transient()), "{answer:?}");

    network.heal();
    assert_eq!(hub.via(former).progress("").await.unwrap(), [(Some(9), 0)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_reader_that_resumes_on_another_node_is_told_exactly_what_retention_took() {
    // Far more than a consumer fetches ahead.
    const EVENTS: u64 = 96;
    let cluster = three_nodes().await;
    let request = CreateHubRequest { size_retention: max_bytes(MIB), ..new_hub("orders", 1) };
    let hub = TestHub::create_as(&cluster, request).await;
    let first = hub.follower(&cluster, 0).await;
    let options = ConsumeOptions { zone: Some(first.zone().into()), ..ConsumeOptions::default() };
    let mut slow = connect(&cluster).await.batch_consumer("orders", options).await.unwrap();
    hub.produce_large(0, 0..EVENTS).await;
    hub.wait_for_retention(|partition| partition.first_offset == EVENTS - 4).await;

    first.kill();
    let (mut next, mut missed, mut last_node) = (0, 0, None);
    while next < EVENTS {
        let received = in_time("events", slow.try_next()).await.unwrap().unwrap();
        let start = std::mem::replace(&mut next, received.end().1);
        match received {
            Received::Gap(gap) => {
                assert_eq!(gap.offsets.start, start);
                missed += next - start;
            }
            Received::Data(batch) => {
                last_node = Some(batch.node());
                let numbers = batch.map(|read| number_in(read.unwrap().event.body()));
                assert_numbers(&Vec::from_iter(numbers), start..next);
            }
        }
    }
    assert!(missed > 0 && last_node.is_some_and(|node| node != NodeId(first.id())));
}
