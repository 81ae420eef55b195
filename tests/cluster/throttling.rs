//! Throughput units. A slow machine can only make these take longer, which none of them minds.

use std::time::{Duration, Instant};

use tercet_model::ErrorKind::{InvalidArgument, Throttled};
use tercet_model::Position::Earliest;
use tercet_model::{Error, Result};
use tercet_proto::v1::*;
use tercet_tests::{Cluster, ClusterRpc, HubsRpc, wait_for, wait_until};

use crate::support::*;

fn units(units: u32, max_units: Option<u32>) -> Option<Throughput> {
    Some(Throughput { units, max_units })
}

async fn throttled_hub(cluster: &Cluster, throughput: Option<Throughput>) -> TestHub {
    TestHub::create_as(cluster, CreateHubRequest { throughput, ..new_hub("noisy", 1) }).await
}

async fn throttle_cluster(cluster: &Cluster, throughput: Option<Throughput>) -> ClusterSettings {
    let (stub, settings) =
        (cluster.node(1).cluster(), ClusterSettings { throughput, shards: None });
    final_answer(&stub, ClusterRpc::update_settings, settings).await.unwrap()
}

/// One attempt to send this many empty events.
async fn try_send(hub: &TestHub, events: usize) -> Result<ProduceResponse> {
    let request = hub.routed(0, batch_of(vec![Event::default(); events]));
    hub.api.0.clone().produce(request).await.map(tonic::Response::into_inner).map_err(error_of)
}

/// Five minutes' worth of one unit.
async fn flood(hub: &TestHub) {
    hub.send(hub.routed(0, batch_of(vec![Event::default(); 300_000]))).await.unwrap();
}

async fn wait_for_throttling(hub: &TestHub) -> Error {
    let refusal = async || try_send(hub, 1).await.err().filter(|error| error.kind() == Throttled);
    wait_for("a node to hear of the flood", refusal).await
}

#[tokio::test]
async fn a_hub_that_has_used_up_its_units_is_refused_on_every_node_and_told_for_how_long() {
    let cluster = three_nodes().await;
    let noisy = throttled_hub(&cluster, units(1, None)).await;
    let other = TestHub::create(&cluster, "other", 1).await;
    assert_eq!((noisy.settings.effective_units, other.settings.effective_units), (Some(1), None));
    flood(&noisy).await;

    for node in cluster.nodes() {
        let refusal = wait_for_throttling(&noisy.via(node)).await;
        assert_mentions(refusal.message(), "hub noisy has used up");
        assert!((100..300).contains(&refusal.retry_after().unwrap().as_secs()), "{refusal}");
    }
    other.produce(0, 0..5000).await;

    noisy
        .update(UpdateHubRequest { throughput: units(0, None), ..Default::default() })
        .await
        .unwrap();
    assert_eq!(noisy.produce(0, 0..1).await.effective_units, None);
}

#[tokio::test]
async fn a_retry_at_the_time_given_is_taken() {
    let cluster = one_node().await;
    let hub = throttled_hub(&cluster, units(1, None)).await;
    let refusal = wait_for("a refusal", async || try_send(&hub, 4000).await.err()).await;
    tokio::time::sleep(refusal.retry_after().unwrap()).await;
    try_send(&hub, 1).await.unwrap();
}

#[tokio::test]
async fn a_hub_that_has_used_up_the_clusters_units_does_not_shut_out_another() {
    let cluster = one_node().await;
    let noisy = throttled_hub(&cluster, None).await;
    let quiet = TestHub::create(&cluster, "quiet", 1).await;
    assert_eq!(throttle_cluster(&cluster, units(1, None)).await.throughput, units(1, None));
    flood(&noisy).await;

    assert_mentions(wait_for_throttling(&noisy).await.message(), "the cluster has used up");
    for _ in 0..20 {
        assert_eq!(try_send(&quiet, 10).await.unwrap().effective_units, Some(1));
    }
}

#[tokio::test]
async fn auto_inflate_raises_the_units_of_a_hub_and_of_the_cluster_to_their_maximum() {
    let cluster = three_nodes().await;
    let hub = throttled_hub(&cluster, units(1, Some(4))).await;
    throttle_cluster(&cluster, units(2, Some(3))).await;
    let request = GetHubRequest { name: hub.name() };
    wait_until("the units to rise", async || {
        _ = try_send(&hub, 10_000).await;
        let hub = hub.api.call(HubsRpc::get_hub, request.clone()).await.unwrap();
        (hub.throughput, hub.effective_units) == (units(4, Some(4)), Some(3))
    })
    .await;

    let request = UpdateHubRequest { throughput: units(5, Some(4)), ..Default::default() };
    assert_refused(hub.update(request).await, InvalidArgument, "maximum of 4");
}

#[tokio::test]
async fn readers_are_slowed_and_not_refused() {
    let cluster = one_node().await;
    let hub = throttled_hub(&cluster, None).await;
    hub.produce_large(0, 0..24).await;
    hub.update(UpdateHubRequest { throughput: units(1, None), ..Default::default() })
        .await
        .unwrap();

    let began = Instant::now();
    assert_numbers(&hub.read_from(Earliest).await.numbers(0), 0..24);
    // 6 MB at 2 MB a second, less the second that was saved up and the last event.
    assert!(began.elapsed() > Duration::from_millis(1800));
}
