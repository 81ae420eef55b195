//! Nodes die, and no message is lost, held twice, delivered after completion or reordered.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tercet_client::*;
use tercet_tests::{in_time, wait_until};
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// Reports each delivery. No lock expires, so a second one would show two holders or a revenant.
async fn complete_all(inbox: Inbox, done: Done, stopping: CancellationToken) {
    let mut receiver = inbox.receiver(ReceiveOptions::default()).await.unwrap();
    let messages = receiver.by_ref().take_until(stopping.cancelled());
    let completed = messages.try_for_each_concurrent(None, |message| {
        assert_eq!(message.failed_deliveries, 0);
        done.add([number_of(&message)]);
        message.complete()
    });
    completed.await.unwrap();
    receiver.close().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn competing_receivers_get_each_message_once_while_leaders_die() {
    let cluster = three_nodes().await;
    let settings = Settings { partition_count: 3, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    let (done, stopping, mut receivers) = (Done::default(), CancellationToken::new(), Vec::new());
    for _ in 0..4 {
        let inbox = connect(&cluster).await.inbox("jobs").await.unwrap();
        receivers.push(tokio::spawn(complete_all(inbox, done.clone(), stopping.clone())));
    }

    let sender = jobs.client.buffered_sender("jobs").await.unwrap();
    let shards = [0, 1, 2, 0].map(|partition| jobs.entity().shard_of(partition).0);
    let sent = done.feed_while_leaders_die(&cluster, &shards, sender, message).await;
    // A message that came back would now be delivered again.
    jobs.wait_for("the last completions", |counts| counts.active + counts.locked == 0).await;
    cluster.kill_all();
    cluster.restart_all().await;
    stopping.cancel();
    in_time("the receivers", try_join_all(receivers)).await.unwrap();
    assert_numbers(&done.numbers().into_iter().sorted().collect_vec(), 0..sent);
    jobs.assert_empty().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_stay_in_order_while_leaders_die() {
    let cluster = three_nodes().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    let (done, stopping) = (Done::default(), CancellationToken::new());
    let processors = [(); 2].map(|()| {
        let (carts, done, stopping) = (carts.clone(), done.clone(), stopping.clone());
        let handler = move |item: Arc<ReceivedMessage>| {
            done.add([number_of(&item)]);
            async { Ok::<_, Error>(()) }
        };
        let options = HandlerOptions { concurrency: 8, ..Default::default() };
        tokio::spawn(async move { carts.process(options, handler, stopping.cancelled()).await })
    });

    let sender = carts.client.buffered_sender("carts").await.unwrap();
    let shards = [carts.entity().shard_of(0).0; 3];
    let sent =
        done.feed_while_leaders_die(&cluster, &shards, sender, |n| in_session(n % 20, n)).await;
    stopping.cancel();
    for outcome in in_time("the processors", join_all(processors)).await {
        outcome.unwrap().unwrap();
    }
    for (session, numbers) in done.numbers().into_iter().into_group_map_by(|number| number % 20) {
        assert_numbers(&numbers, (session..sent).step_by(20));
    }
    assert_eq!(carts.counts().await, Counts::default());
}

#[tokio::test(flavor = "multi_thread")]
async fn locks_outlive_their_leader_and_one_that_expires_meanwhile_uses_no_attempt() {
    let cluster = three_nodes().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let carts = TestQueue::create(&client, "carts", with_sessions()).await;
    let settings = Settings { lock_duration: 5 * SECOND, max_deliveries: 1, ..patient() };
    let brief = TestQueue::create(&client, "brief", settings).await;
    jobs.fill(0..2).await;
    brief.fill([0]).await;
    let (held, session) = (jobs.take_one().await, carts.accept_session("a").await.unwrap());
    let leader = brief.leader(&cluster).await;
    brief.take_one().await;

    leader.kill();
    assert_eq!(brief.take_one().await.failed_deliveries, 0);
    cluster.kill_all();
    cluster.restart_all().await;
    assert_eq!(numbers_of(&jobs.take(1).await), [1]);
    held.renew().await.unwrap();
    held.complete().await.unwrap();
    assert_refused(carts.accept_session("a").await, ErrorKind::SessionLocked, "");
    session.renew().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_were_on_their_way_when_a_node_died_are_delivered_after_all() {
    let cluster = three_nodes().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.send((0..80).map(|number| Message::new(body(number, LARGE)))).await;
    let receiver = jobs.receiver(exactly(80)).await.unwrap();
    // More than the receiver has room for, so the rest wait in its stream.
    jobs.wait_for("the prefetch", |counts| counts.locked >= 44).await;

    jobs.leader(&cluster).await.kill();
    jobs.wait_for("the next stream to free them", |counts| counts.locked < 44).await;
    let received = all_of(receiver).await;
    assert_numbers(&numbers_of(&received), 0..80);
    assert!(received.iter().all(|message| message.failed_deliveries == 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_disk_is_replaced_in_turn_and_snapshots_bring_back_every_state() {
    let cluster = three_nodes_with_a_short_log().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let carts = TestQueue::create(&client, "carts", with_sessions()).await;
    jobs.fill(0..5).await;
    jobs.send([Message { scheduled: Some(client.now() + HOUR), ..message(5) }]).await;
    let taken = jobs.take(4).await;
    taken[1].defer().await.unwrap();
    taken[2].dead_letter("Unreadable", "").await.unwrap();
    taken[3].complete().await.unwrap();
    let session = carts.accept_session("a").await.unwrap();
    session.set_state(Some("two teas".into())).await.unwrap();
    let before = (jobs.contents().await, jobs.dead().contents().await, jobs.counts().await);

    // Fills the log, until its start is purged and freed on every node.
    let filler = TestQueue::create(&client, "filler", patient()).await;
    filler.send((0..48).map(|number| Message::new(body(number, LARGE)))).await;
    filler.purge(PurgeOptions::default()).await.unwrap();
    let shard = jobs.entity().shard_of(0).0;
    wait_until("the purge", async || {
        cluster.nodes().iter().all(|it| has_freed_a_segment(it, shard))
    })
    .await;
    for node in cluster.nodes() {
        node.lose_disk();
        cluster.restart_all().await;
        assert_mentions(&node.log(), "installed a snapshot");
    }

    assert_eq!((jobs.contents().await, jobs.dead().contents().await, jobs.counts().await), before);
    assert_eq!(session.state().await, Ok(Some("two teas".into())));
    taken[0].complete().await.unwrap();
    assert_eq!(numbers_of(&jobs.take(1).await), [4]);
}
