//! Managing queues, topics and subscriptions, and what they hold.

use futures::TryStreamExt;
use futures::future::join_all;
use tercet_client::ErrorKind::{AlreadyExists, EntityDisabled, EntityNotFound};
use tercet_client::MessageState::{Active, Deferred, Delayed, Locked, Scheduled};
use tercet_client::*;
use tercet_tests::wait_until;

use crate::support::*;

async fn listed(client: &Client, listing: Listing) -> Vec<String> {
    client.entities(listing).map_ok(|it| it.path.to_string()).try_collect().await.unwrap()
}

#[tokio::test]
async fn entities_are_created_listed_and_deleted_and_a_successor_inherits_nothing() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "eu/Jobs", patient()).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    TestQueue::subscribe(&client, ("news", "sport"), patient(), Rule::default()).await;

    assert_eq!(client.entity("EU/jobs").await.unwrap().settings, patient());
    assert_eq!(listed(&client, Listing::Queues).await, ["eu/Jobs"]);
    assert_eq!(listed(&client, Listing::Topics).await, ["news"]);
    assert_eq!(listed(&client, Listing::Subscriptions("news".into())).await, ["news/sport"]);
    assert_refused(client.create_queue("NEWS", patient()).await, AlreadyExists, "");

    let sender = client.sender("eu/jobs").await.unwrap();
    sender.send(&message(0)).await.unwrap();
    let counted = client.entities_with_counts(Listing::Queues).try_next().await.unwrap();
    assert_eq!(counted.unwrap().1.active, 1);
    client.delete_entity(jobs.entity()).await.unwrap();
    let successor = TestQueue::create(&client, "eu/jobs", patient()).await;
    assert_refused(sender.send(&message(1)).await, EntityNotFound, "");
    assert_refused(jobs.receiver(exactly(1)).await, EntityNotFound, "");
    successor.assert_empty().await;

    client.delete_entity("news").await.unwrap();
    assert_refused(client.entity(("news", "sport")).await, EntityNotFound, "news");
}

#[tokio::test]
async fn updates_that_race_are_all_made() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    client.create_queue("jobs", patient()).await.unwrap();
    let updates = (0..8).map(|_| client.update_entity("jobs", |it| it.max_deliveries += 1));
    assert!(join_all(updates).await.iter().all(Result::is_ok));
    assert_eq!(client.entity("jobs").await.unwrap().settings.max_deliveries, 18);
}

#[tokio::test]
async fn sending_and_receiving_are_disabled_apart_and_the_messages_stay() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let sender = client.sender("jobs").await.unwrap();
    let set = async |status| client.update_entity("jobs", |it| it.status = status).await.unwrap();

    set(Status::ReceiveDisabled).await;
    sender.send(&message(0)).await.unwrap();
    assert_refused(jobs.receiver(exactly(1)).await, EntityDisabled, "receive-disabled");
    set(Status::SendDisabled).await;
    assert_refused(sender.send(&message(1)).await, EntityDisabled, "send-disabled");
    assert_eq!(numbers_of(&jobs.take(1).await), [0]);
    set(Status::Active).await;
    assert_eq!(sender.send(&message(2)).await, Ok(Some(2)));
}

#[tokio::test]
async fn an_idle_queue_is_deleted_and_one_with_a_scheduled_message_is_not() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let awaited = TestQueue::create(&client, "awaited", patient()).await;
    awaited.send([Message { scheduled: Some(client.now() + HOUR), ..message(0) }]).await;
    client.update_entity("awaited", |it| it.delete_when_idle = Some(5 * SECOND)).await.unwrap();
    let settings = Settings { delete_when_idle: Some(6 * SECOND), ..patient() };
    client.create_queue("idle", settings).await.unwrap();

    wait_until("the deletion", async || listed(&client, Listing::Queues).await.len() < 2).await;
    assert_eq!(listed(&client, Listing::Queues).await, ["awaited"]);
}

#[tokio::test]
async fn messages_are_counted_browsed_and_purged_by_state() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let retry = Some(Backoff { first: HOUR, max: HOUR });
    let jobs = TestQueue::create(&client, "jobs", Settings { retry, ..patient() }).await;
    jobs.fill(0..2504).await;
    jobs.send([Message { scheduled: Some(client.now() + HOUR), ..message(9999) }]).await;
    let taken = jobs.take(4).await;
    taken[1].abandon().await.unwrap();
    taken[2].defer().await.unwrap();
    taken[3].dead_letter("bad", "").await.unwrap();

    let Counts { active, locked, delayed, deferred, scheduled, dead_letters, .. } =
        jobs.counts().await;
    assert_eq!([active, locked, delayed, deferred, scheduled, dead_letters], [2500, 1, 1, 1, 1, 1]);
    for (state, numbers) in [
        (Locked, 0..1),
        (Delayed, 1..2),
        (Deferred, 2..3),
        (Active, 4..2504),
        (Scheduled, 9999..10_000),
    ] {
        let found = jobs.peek_at(PeekOptions { states: vec![state], ..Default::default() }).await;
        assert_numbers(&Vec::from_iter(found.iter().map(number_of)), numbers);
        assert!(found.iter().all(|message| message.state == state));
    }
    let some = jobs.peek_at(PeekOptions { from: 11, limit: Some(2), ..Default::default() }).await;
    assert_eq!(Vec::from_iter(some.iter().map(number_of)), [10, 11]);

    assert_eq!(jobs.purge(PurgeOptions { states: vec![Active], before: None }).await, Ok(2500));
    assert_eq!(jobs.numbers().await, [0, 1, 2, 9999]);
    assert_eq!(jobs.purge(PurgeOptions::default()).await, Ok(3));
    assert_eq!(jobs.dead_letters().purge(PurgeOptions::default()).await, Ok(1));
    taken[0].complete().await.unwrap();
    assert_eq!(jobs.counts().await, Counts::default());
}
