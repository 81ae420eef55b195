//! Creating, listing, changing and deleting hubs.

use tercet_model::ErrorKind::*;
use tercet_model::Position::Earliest;
use tercet_model::limits::MAX_PARTITIONS;
use tercet_proto::v1::*;
use tercet_tests::HubsRpc;

use crate::support::*;

#[tokio::test]
async fn every_node_sees_a_hub_as_soon_as_it_is_created_changed_or_deleted() {
    let cluster = three_nodes().await;
    let request = CreateHubRequest { partition_count: None, ..new_hub("Orders", 0) };
    let hub = TestHub::create_as(&cluster, request).await;
    assert_eq!(hub.settings.partition_count, 4);
    assert_eq!(hub.settings.time_retention, max_age(7 * 24 * 3600));
    assert_eq!(hub.settings.size_retention.unwrap_or_default().max_bytes_per_partition, None);

    let get = async |node| {
        let request = GetHubRequest { name: "oRDERS".into() };
        Api::of(cluster.node(node)).call(HubsRpc::get_hub, request).await
    };
    assert_eq!(get(2).await.unwrap(), hub.settings);

    let change = UpdateHubRequest { size_retention: max_bytes(MIB), ..Default::default() };
    let changed = hub.via(cluster.node(2)).update(change).await.unwrap();
    assert_eq!(changed, Hub { size_retention: max_bytes(MIB), ..hub.settings.clone() });
    assert_eq!(get(3).await.unwrap(), changed);

    hub.via(cluster.node(3)).delete().await;
    for node in 1..=3 {
        assert_refused(get(node).await, HubNotFound, "oRDERS");
    }
}

#[tokio::test]
async fn hubs_are_listed_by_name() {
    let cluster = one_node().await;
    for name in ["cherry", "apple", "Banana"] {
        TestHub::create(&cluster, name, 1).await;
    }
    let api = Api::of(cluster.node(1));
    let page = api.call(HubsRpc::list_hubs, ListHubsRequest::default()).await.unwrap();
    let names: Vec<_> = page.hubs.iter().map(|hub| hub.name.as_str()).collect();
    assert_eq!(names, ["apple", "Banana", "cherry"]);
    assert_eq!(page.next_page_token, "");
}

#[tokio::test]
async fn a_taken_name_is_refused_unless_the_request_is_a_retry() {
    let cluster = one_node().await;
    let request = new_hub("orders", 2);
    let hub = TestHub::create_as(&cluster, request.clone()).await;

    assert_eq!(hub.api.call(HubsRpc::create_hub, request).await.unwrap(), hub.settings);
    let rival = hub.api.call(HubsRpc::create_hub, new_hub("ORDERS", 2)).await;
    assert_refused(rival, AlreadyExists, "exists");
}

#[tokio::test]
async fn a_partition_reports_its_offsets_times_and_size() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    assert_eq!(hub.partitions().await, [Partition::default()]);

    let first = hub.produce(0, 0..3).await;
    let last = hub.produce(0, 3..5).await;
    let expected = Partition {
        id: 0,
        first_offset: 0,
        end_offset: 5,
        first_time: first.enqueue_time,
        last_time: last.enqueue_time,
        bytes: numbered(0..5, SMALL).len() as u64,
        ..Default::default()
    };
    assert_eq!(hub.partitions().await, [expected]);
}

#[tokio::test]
async fn each_of_1024_partitions_keeps_its_own_events() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "wide", MAX_PARTITIONS).await;
    for partitions in Vec::from_iter(0..MAX_PARTITIONS).chunks(64) {
        let produce = |&id: &u32| hub.produce(id, id.into()..u64::from(id) + 1);
        futures::future::join_all(partitions.iter().map(produce)).await;
    }

    let hub = hub.via(cluster.node(2));
    let ends = hub.partitions().await.into_iter().map(|each| (each.id, each.end_offset));
    assert!(ends.eq((0..MAX_PARTITIONS).map(|id| (id, 1))));
    let reader = hub.read_from(Earliest).await;
    for id in 0..MAX_PARTITIONS {
        assert_eq!(reader.numbers(id), [u64::from(id)]);
    }
}

#[tokio::test]
async fn a_hub_created_again_inherits_nothing() {
    let cluster = three_nodes().await;
    let old = TestHub::create(&cluster, "orders", 1).await;
    let sequenced = old.routed(0, numbered(0..3, SMALL));
    old.send(sequenced.clone()).await.unwrap();
    old.create_group("billing").await.unwrap();
    old.checkpoint("$Default", &[(0, 2)]).await.unwrap();
    old.delete().await;

    let new = TestHub::create(&cluster, "orders", 1).await;
    assert_ne!(new.settings.id, old.settings.id);
    assert_eq!(new.partitions().await, [Partition::default()]);
    assert_eq!(new.group_names().await, ["$Default"]);
    assert_eq!(new.progress("$Default").await.unwrap(), [(None, 0)]);

    let for_old = ProduceRequest { hub_id: Some(old.settings.id), ..sequenced.clone() };
    assert_refused(new.send(for_old).await, HubNotFound, "orders");
    // The new hub has never seen this sequence, so it stores the batch.
    new.send(ProduceRequest { batch: numbered(7..9, SMALL), ..sequenced }).await.unwrap();
    new.assert_everywhere(&cluster, 7..9).await;
}

#[tokio::test]
async fn a_waiting_reader_is_told_when_its_hub_is_deleted() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let mut reader = hub.follow(Earliest).await;
    hub.delete().await;
    assert_eq!(reader.advance().await.unwrap_err().kind(), HubNotFound);
}
