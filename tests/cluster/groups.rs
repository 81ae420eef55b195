//! Consumer groups, their checkpoints and their lag.

use tercet_model::ErrorKind::*;
use tercet_model::Position::{Earliest, Offset};
use tercet_proto::v1::ConsumeRequest;

use crate::support::*;

#[tokio::test]
async fn groups_come_and_go_but_the_default_one_stays() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.create_group("Billing").await.unwrap();
    assert_eq!(hub.group_names().await, ["$Default", "Billing"]);
    assert_refused(hub.create_group("billing").await, AlreadyExists, "illing");
    assert_refused(hub.create_group("$default").await, AlreadyExists, "$Default");

    hub.delete_group("BILLING").await.unwrap();
    assert_refused(hub.delete_group("$Default").await, InvalidArgument, "$Default");
    assert_eq!(hub.group_names().await, ["$Default"]);
}

#[tokio::test]
async fn a_group_resumes_at_its_own_checkpoints_and_lags_by_the_rest() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 2).await;
    hub.create_group("billing").await.unwrap();
    hub.produce(0, 0..10).await;
    hub.produce(1, 0..6).await;

    hub.checkpoint("billing", &[(0, 7)]).await.unwrap();
    assert_eq!(hub.progress("billing").await.unwrap(), [(Some(7), 3), (None, 6)]);
    assert_eq!(hub.progress("$Default").await.unwrap(), [(None, 10), (None, 6)]);

    let request = ConsumeRequest { group: "billing".into(), ..hub.starting_at(Offset(2)) };
    let reader = hub.read(request).await;
    assert_numbers(&reader.numbers(0), 7..10);
    assert_numbers(&reader.numbers(1), 2..6);
}

#[tokio::test]
async fn a_group_created_again_has_no_checkpoints() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..10).await;
    hub.create_group("billing").await.unwrap();
    hub.checkpoint("billing", &[(0, 7)]).await.unwrap();

    hub.delete_group("billing").await.unwrap();
    hub.create_group("billing").await.unwrap();
    assert_eq!(hub.progress("billing").await.unwrap(), [(None, 10)]);
}

#[tokio::test]
async fn checkpoints_survive_a_failover_and_the_death_of_every_node() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 3).await;
    hub.create_group("billing").await.unwrap();
    for partition in 0..3 {
        hub.produce(partition, 0..10).await;
    }
    let leader = hub.leader(&cluster, 0).await;
    hub.checkpoint("billing", &[(0, 4), (1, 5), (2, 6)]).await.unwrap();

    leader.kill();
    let hub = hub.via(cluster.others(leader)[0]);
    let request = ConsumeRequest { group: "billing".into(), ..hub.starting_at(Earliest) };
    assert_numbers(&hub.read(request).await.numbers(0), 4..10);
    hub.checkpoint("billing", &[(0, 10)]).await.unwrap();

    cluster.kill_all();
    cluster.restart_all().await;
    for node in cluster.nodes() {
        let progress = hub.via(node).progress("billing").await.unwrap();
        assert_eq!(progress, [(Some(10), 0), (Some(5), 5), (Some(6), 4)]);
    }
}
