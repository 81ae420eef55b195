//! Readers that name a group without joining it, counted over all nodes.

use tercet_client::{Client, ConsumeOptions};
use tercet_model::ErrorKind::*;
use tercet_model::Position::Earliest;
use tercet_model::{Error, Result};
use tercet_proto::v1::ConsumeRequest;
use tercet_tests::wait_until;

use crate::support::*;

async fn follow(hub: &TestHub, owner_level: Option<i64>, reader_id: Option<u64>) -> Result<Reader> {
    let (group, stop_at_end) = ("$Default".into(), false);
    hub.open(ConsumeRequest {
        group,
        stop_at_end,
        owner_level,
        reader_id,
        ..hub.starting_at(Earliest)
    })
    .await
}

async fn wait_for_readers(hub: &TestHub, count: u32) {
    let readers = async || hub.group("").await.unwrap().partitions[0].direct_readers;
    wait_until("readers to be counted", async || readers().await == count).await;
}

async fn end_of(mut reader: Reader) -> Error {
    reader.advance().await.expect_err("an idle stream yields nothing but its end")
}

#[tokio::test]
async fn five_may_read_and_a_place_comes_free_when_its_stream_or_its_node_ends() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let doomed = hub.follower(&cluster, 0).await;
    let (there, hub) = (hub.via(doomed), hub.via(hub.leader(&cluster, 0).await));
    let mut readers = Vec::new();
    for (id, hub) in (1..).zip([&there, &there, &hub, &hub, &hub]) {
        readers.push(follow(hub, None, Some(id)).await.unwrap());
    }
    assert_refused(follow(&there, None, None).await, LimitReached, "5 direct readers");
    hub.follow(Earliest).await;

    readers.pop();
    wait_for_readers(&hub, 4).await;
    readers.push(follow(&hub, None, None).await.unwrap());

    doomed.kill();
    let _resumed = follow(&hub, None, Some(1)).await.unwrap();
    wait_for_readers(&hub, 4).await;
}

#[tokio::test]
async fn an_owner_level_evicts_readers_on_other_nodes_and_keeps_lower_ones_out() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let [one, two, three] = [1, 2, 3].map(|id| hub.via(cluster.node(id)));
    let plain = follow(&one, None, None).await.unwrap();
    let low = follow(&two, Some(0), None).await.unwrap();
    assert_refused(
        Err::<(), _>(end_of(plain).await),
        NotOwner,
        "owner level 0 has taken partition 0",
    );

    let mut high = follow(&three, Some(7), None).await.unwrap();
    assert_eq!(end_of(low).await.kind(), NotOwner);
    for level in [None, Some(6)] {
        assert_refused(follow(&one, level, None).await, NotOwner, "owner level 7");
    }
    assert_eq!(hub.group("").await.unwrap().partitions[0].owner_level, Some(7));
    hub.produce(0, 0..3).await;
    high.advance_to(0, 3).await;
}

#[tokio::test]
async fn a_reader_that_has_reached_its_end_holds_no_place() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    for level in (0..10).rev() {
        hub.read(ConsumeRequest { owner_level: Some(level), ..hub.starting_at(Earliest) }).await;
    }
    assert_eq!(hub.group("").await.unwrap().partitions[0].direct_readers, 0);
}

#[tokio::test]
async fn an_evicted_consumer_cannot_rewind_its_evictor_even_after_that_has_gone() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..10).await;
    let client = Client::connect(&cluster.connection_string()).await.unwrap();
    let consumer = async |owner_level| {
        let group = Some("$Default".into());
        let options = ConsumeOptions { group, owner_level, ..ConsumeOptions::default() };
        client.consumer("orders", options).await.unwrap()
    };
    let mut evicted = Vec::new();
    for level in [None, Some(1)] {
        let consumer = consumer(level).await;
        consumer.checkpointer().save([(0, 2)]).await.unwrap();
        evicted.push(consumer);
    }
    let evictor = consumer(Some(2)).await;
    assert_refused(hub.checkpoint("", &[(0, 3)]).await, NotOwner, "owner level 2");
    let mut transaction = client.transaction();
    transaction.advance(evictor.hub(), "$Default", 0, 2..4).unwrap();
    transaction.commit().await.unwrap();
    let checkpointer = evictor.checkpointer().clone();
    drop(evictor);
    wait_for_readers(&hub, 0).await;

    checkpointer.save([(0, 10)]).await.unwrap();
    for consumer in &evicted {
        assert_refused(consumer.checkpointer().save([(0, 3)]).await, NotOwner, "changed hands");
    }
    assert_eq!(hub.group("").await.unwrap().partitions[0].checkpoint, Some(10));
}
