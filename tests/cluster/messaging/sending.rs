//! What senders are told, and when and where their messages appear.

use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use tercet_client::ErrorKind::{EntityFull, InvalidArgument, MessageNotFound};
use tercet_client::*;

use crate::support::*;

fn batch(sender: &Sender, messages: impl IntoIterator<Item = Message>) -> MessageBatch {
    let mut batch = sender.batch();
    messages.into_iter().for_each(|message| assert!(batch.try_add(&message).unwrap()));
    batch
}

#[tokio::test]
async fn a_message_arrives_with_all_that_it_was_sent_with() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    let values = [
        Value::Null,
        "a".into(),
        (-1).into(),
        1u64.into(),
        0.5.into(),
        true.into(),
        vec![0].into(),
    ];
    let sent = Message {
        fields: Field::ALL.iter().map(|&field| (field, "text".to_owned())).collect(),
        properties: values.into_iter().map(|value| (format!("{value:?}"), value)).collect(),
        time_to_live: Some(HOUR),
        priority: 31,
        ..Message::new(body(7, 1_000_000)).with_property("time", Value::Timestamp(5))
    };
    jobs.send([sent.clone()]).await;

    let received = jobs.take_one().await;
    assert!(received.message == sent);
    assert_eq!((received.sequence_number, received.failed_deliveries), (1, 0));
    assert_eq!(received.expires, Some(received.enqueued + HOUR));
}

#[tokio::test]
async fn a_duplicate_is_acknowledged_without_a_number_even_after_completion() {
    let cluster = one_node().await;
    let settings = Settings { duplicate_window: Some(HOUR), ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    let sender = jobs.client.sender("jobs").await.unwrap();
    let with_id = |number: u64| message(number).with(Field::MessageId, number.to_string());
    assert_eq!(sender.send(&with_id(0)).await, Ok(Some(1)));
    jobs.take_one().await.complete().await.unwrap();

    let delivery = sender.send_batch(batch(&sender, [1, 0, 2, 1, 3].map(with_id))).await.unwrap();
    let numbers = delivery.await.unwrap().sequence_numbers().collect_vec();
    assert_eq!(numbers, [Some(2), None, Some(3), None, Some(4)]);
    assert_eq!(sender.duplicates(), 2);
    assert_eq!(jobs.numbers().await, [1, 2, 3]);
}

#[tokio::test]
async fn a_scheduled_message_comes_at_its_time_under_a_new_number_unless_it_is_cancelled() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    let (sender, soon) = (jobs.client.sender("jobs").await.unwrap(), jobs.client.now() + SECOND);
    let cancelled = sender.schedule(&message(0), soon + HOUR).await.unwrap().unwrap();
    sender.schedule(&message(1), soon).await.unwrap();

    assert_refused(sender.cancel_scheduled(&[cancelled, 99]).await, MessageNotFound, "");
    sender.cancel_scheduled(&[cancelled]).await.unwrap();
    let due = jobs.take_one().await;
    assert!(number_of(&due) == 1 && due.enqueued >= soon && due.sequence_number >= 2, "{due:?}");
    due.complete().await.unwrap();
    jobs.assert_empty().await;
}

#[tokio::test]
async fn higher_priorities_come_first_and_each_keeps_its_order() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    let priorities = [0, 31, 5, 0, 31, 5];
    jobs.send((0..).zip(priorities).map(|(n, priority)| Message { priority, ..message(n) })).await;
    assert_eq!(numbers_of(&jobs.take(6).await), [1, 4, 2, 5, 0, 3]);
}

#[tokio::test]
async fn an_expired_message_is_dropped_or_dead_lettered_and_never_delivered() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    for (name, dead_letter_expired) in [("dropping", false), ("keeping", true)] {
        let queue =
            TestQueue::create(&client, name, Settings { dead_letter_expired, ..patient() }).await;
        let brief = Message { time_to_live: Some(Duration::from_millis(1)), ..message(0) };
        queue.send([brief, message(1)]).await;
        queue.wait_for("the expiry", |counts| counts.active == 1).await;
        assert_eq!(numbers_of(&queue.take(1).await), [1]);
        let dead = queue.dead().contents().await;
        let reasons = dead.iter().map(reason_of).collect_vec();
        assert_eq!(reasons, Vec::from_iter(dead_letter_expired.then_some("TTLExpiredException")));
    }
}

#[tokio::test]
async fn nothing_overtakes_a_batch_that_a_full_queue_refused_and_senders_go_on_afterwards() {
    let cluster = one_node().await;
    let settings = Settings { max_bytes: Some(LARGE as u64 * 3 / 2), ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    let large = |number| Message::new(body(number, LARGE));
    let sender = jobs.client.sender("jobs").await.unwrap();
    let mut deliveries = Vec::new();
    for messages in [vec![large(0)], vec![large(1), large(2)], vec![message(3)]] {
        deliveries.push(sender.send_batch(batch(&sender, messages)).await.unwrap());
    }
    let outcomes = join_all(deliveries).await.into_iter().map(|it| it.err().map(|it| it.kind()));
    assert_eq!(outcomes.collect_vec(), [None, Some(EntityFull), Some(EntityFull)]);
    assert_eq!(sender.send(&message(4)).await, Ok(Some(2)));

    let buffered = jobs.client.buffered_sender("jobs").await.unwrap();
    buffered.send(&large(5)).await.unwrap();
    assert_refused(buffered.flush().await, EntityFull, "quota");
    assert_refused(buffered.send(&message(6)).await, EntityFull, "quota");
    jobs.take_one().await.complete().await.unwrap();
    assert_eq!(buffered.resume().await.not_stored.into_iter().flatten().collect_vec(), [0]);
    buffered.send(&large(7)).await.unwrap();
    buffered.flush().await.unwrap();
    assert_eq!(jobs.numbers().await, [4, 7]);
}

#[tokio::test]
async fn a_partitioned_queue_spreads_over_shards_and_keeps_each_key_in_order() {
    let cluster = three_nodes().await;
    let settings = Settings { partition_count: 8, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    assert!(jobs.entity().used_shards().unique().count() > 1);
    let keyed = |number: u64| message(number).with(Field::PartitionKey, (number % 50).to_string());
    jobs.send((0..1000).map(keyed)).await;
    assert_eq!(jobs.numbers().await.len(), 1000);

    let received = jobs.take(1000).await;
    for (key, messages) in received.iter().into_group_map_by(|it| number_of(it) % 50) {
        assert!(messages.iter().map(|it| number_of(it)).eq((key..1000).step_by(50)));
        let partition = partition_for_key(&key.to_string(), 8);
        assert!(messages.iter().all(|it| partition_of(it.sequence_number) == partition));
    }
    assert!(join_all(received.iter().map(|it| it.complete())).await.iter().all(Result::is_ok));
    jobs.assert_empty().await;

    let mut mixed = jobs.client.sender("jobs").await.unwrap().batch();
    let added = (0..50).try_for_each(|number| mixed.try_add(&keyed(number)).map(drop));
    assert_refused(added, InvalidArgument, "different partitions");
}
