//! How many messages a receiver takes, and what becomes of those that it does not hand out.

use futures::{FutureExt, StreamExt};
use tercet_client::*;

use crate::support::*;

fn prefetching(prefetch: u32) -> ReceiveOptions {
    ReceiveOptions { prefetch, ..ReceiveOptions::default() }
}

#[tokio::test]
async fn a_receiver_takes_no_more_than_its_limit_or_its_prefetch() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..100).await;
    let limited = jobs.receiver(ReceiveOptions { limit: Some(7), ..prefetching(4) }).await.unwrap();
    assert_numbers(&numbers_of(&all_of(limited).await), 0..7);
    assert_eq!(jobs.counts().await.locked, 7);

    let mut on_demand = jobs.receiver(prefetching(0)).await.unwrap();
    assert_eq!(number_of(&*next_of(&mut on_demand).await), 7);
    let _ahead = jobs.receiver(prefetching(10)).await.unwrap();
    assert_eq!(jobs.wait_for("the prefetch", |counts| counts.locked >= 18).await.locked, 18);
    assert_eq!(numbers_of(&jobs.take(1).await), [18]);
}

#[tokio::test]
async fn a_receiver_that_is_closed_or_dropped_releases_what_it_has_prefetched() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..100).await;
    let mut closed = jobs.receiver(prefetching(50)).await.unwrap();
    let kept = next_of(&mut closed).await;
    assert_eq!(closed.close().await, Ok(vec![]));
    assert_eq!(jobs.counts().await.locked, 1);
    kept.complete().await.unwrap();

    let dropped = jobs.receiver(prefetching(50)).await.unwrap();
    jobs.wait_for("the prefetch", |counts| counts.locked == 50).await;
    drop(dropped);
    jobs.wait_for("the release", |counts| counts.locked == 0).await;
    let rest = jobs.take(99).await;
    assert_numbers(&numbers_of(&rest), 1..100);
    assert!(rest.iter().all(|message| message.failed_deliveries == 0));
}

#[tokio::test]
async fn messages_that_a_busy_program_has_prefetched_go_back_before_their_locks_expire() {
    let cluster = one_node().await;
    let settings = Settings { lock_duration: 6 * SECOND, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill(0..5).await;
    let mut busy = jobs.receiver(prefetching(5)).await.unwrap();
    next_of(&mut busy).await.complete().await.unwrap();

    jobs.wait_for("the release", |counts| counts.active == 4).await;
    let next = next_of(&mut busy).await;
    assert_eq!((number_of(&next), next.failed_deliveries), (1, 0));
}

#[tokio::test]
async fn a_program_that_was_frozen_is_not_handed_a_message_whose_lock_has_expired() {
    let cluster = one_node().await;
    let settings = Settings { lock_duration: SECOND, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill(0..2).await;
    let mut receiver = jobs.receiver(prefetching(2)).await.unwrap();
    let until = next_of(&mut receiver).await.until.unwrap();

    // This thread runs the whole client.
    std::thread::sleep(until.since(jobs.client.now()) + SECOND / 10);
    assert!(receiver.next().now_or_never().is_none());
    assert!(next_of(&mut receiver).await.until > Some(until));
}

#[tokio::test]
async fn messages_that_are_deleted_as_they_are_received_are_all_handed_over() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..100).await;
    let mut receiver =
        jobs.receiver(ReceiveOptions { delete: true, ..prefetching(10) }).await.unwrap();
    let first = next_of(&mut receiver).await;
    assert_refused(first.complete().await, ErrorKind::InvalidArgument, "removed");

    let prefetched = receiver.close().await.unwrap();
    let mut numbers = Vec::from_iter(prefetched.iter().map(number_of));
    numbers.extend(jobs.numbers().await);
    assert_numbers(&numbers, 1..100);
    assert_eq!(jobs.counts().await.locked, 0);
}

#[tokio::test]
async fn a_receiver_that_is_not_read_holds_megabytes_whatever_its_prefetch() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.send((0..240).map(|number| Message::new(body(number, LARGE)))).await;
    let unread = jobs.receiver(prefetching(1000)).await.unwrap();
    jobs.wait_for("the prefetch", |counts| counts.locked >= 32).await;

    // These would never come if the first had taken all 60 MB.
    jobs.take(120).await;
    unread.close().await.unwrap();
    assert_eq!(jobs.counts().await.active, 120);
}
