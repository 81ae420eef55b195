//! Queues and subscriptions that pass their messages on.

use tercet_client::*;

use crate::support::*;

fn forwarding_to(target: &str) -> Settings {
    Settings { forward_to: Some(target.parse().unwrap()), ..patient() }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chain_forwards_each_message_once_and_in_order_while_leaders_die() {
    let cluster = three_nodes().await;
    let client = connect(&cluster).await;
    let last = TestQueue::create(&client, "last", patient()).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    let middle =
        TestQueue::subscribe(&client, ("news", "all"), forwarding_to("last"), Rule::default())
            .await;
    let first = TestQueue::create(&client, "first", forwarding_to("news")).await;
    let (done, mut receiver) = (Done::default(), last.receiver(exactly(u64::MAX)).await.unwrap());
    let sender = client.buffered_sender("first").await.unwrap();
    let arrived = done.clone();
    let receiving = tokio::spawn(async move {
        loop {
            let message = next_of(&mut receiver).await;
            drop(message.complete());
            arrived.add([number_of(&message)]);
        }
    });

    let shards = [&first, &middle, &last].map(|queue| queue.entity().shard_of(0).0);
    let sent = done.feed_while_leaders_die(&cluster, &shards, sender, message).await;
    for source in [&first, &middle] {
        source.wait_for("the last transfer", |counts| counts.in_transfer == 0).await;
        source.assert_empty().await;
    }
    last.settled().await;
    last.assert_empty().await;
    assert_numbers(&done.numbers(), 0..sent);
    receiving.abort();
}

#[tokio::test]
async fn a_loop_ends_in_the_transfer_dead_letters() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let ping = TestQueue::create(&client, "ping", patient()).await;
    let pong = TestQueue::create(&client, "pong", forwarding_to("ping")).await;
    client.update_entity("ping", |it| *it = forwarding_to("pong")).await.unwrap();
    ping.fill(0..3).await;

    // Four hops bring them back to where they began.
    ping.wait_for("the end of the loop", |counts| counts.transfer_dead_letters == 3).await;
    let stopped = ping.undeliverable().take(3).await;
    assert_eq!(numbers_of(&stopped), [0, 1, 2]);
    assert_eq!(reason_of(&stopped[0]), "MaxTransferHopCountExceeded");
    pong.wait_for("the last transfer", |counts| counts.in_transfer == 0).await;
    pong.assert_empty().await;
}

#[tokio::test]
async fn what_a_target_refuses_is_kept_and_can_be_sent_on_later() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let target = TestQueue::create(&client, "target", patient()).await;
    let source = TestQueue::create(&client, "source", forwarding_to("target")).await;
    client.update_entity("target", |it| it.status = Status::Disabled).await.unwrap();
    source.fill(0..3).await;
    source.wait_for("the refusal", |counts| counts.transfer_dead_letters == 3).await;

    client.update_entity("target", |it| it.status = Status::Active).await.unwrap();
    source.undeliverable().start_redrive(RedriveOptions::default()).await.unwrap();
    assert_eq!(numbers_of(&target.take(3).await), [0, 1, 2]);
}

#[tokio::test]
async fn dead_letters_are_forwarded_with_their_reason_and_their_source() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let morgue = TestQueue::create(&client, "morgue", patient()).await;
    let settings = Settings { forward_dead_letters_to: "morgue".parse().ok(), ..patient() };
    let jobs = TestQueue::create(&client, "jobs", settings).await;
    jobs.fill([0]).await;
    jobs.take_one().await.dead_letter("Unreadable", "").await.unwrap();

    let dead = morgue.take_one().await;
    assert_eq!(
        (reason_of(&dead), dead.message.field(Field::DeadLetterSource)),
        ("Unreadable", Some("jobs"))
    );
}
