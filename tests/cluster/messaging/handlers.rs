//! Handlers whose locks are kept and whose messages are settled for them.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tercet_client::*;
use tercet_tests::in_time;
use tokio::sync::Barrier;
use tokio_util::sync::CancellationToken;

use crate::support::*;

#[tokio::test]
async fn success_completes_and_an_error_a_panic_or_a_hang_abandons() {
    let cluster = one_node().await;
    let settings = Settings { max_deliveries: 1, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill(0..5).await;
    let handler = async |job: Arc<ReceivedMessage>| match number_of(&job) {
        0 => Ok(()),
        1 => Err("no"),
        2 => panic!("a handler's own fault"),
        3 => pending().await,
        _ => {
            drop(job.defer());
            Ok(())
        }
    };
    let options = HandlerOptions { timeout: SECOND / 2, ..Default::default() };
    let settled = jobs.wait_for("the failures", |it| it.dead_letters == 3 && it.deferred == 1);
    jobs.process(options, handler, settled).await.unwrap();
    assert_eq!((jobs.numbers().await, jobs.dead().numbers().await), (vec![4], vec![1, 2, 3]));
}

#[tokio::test]
async fn a_stop_releases_what_is_prefetched_and_waits_for_the_handlers() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..50).await;
    let (begun, may_end) = (Arc::new(Barrier::new(5)), CancellationToken::new());
    let handler = {
        let (begun, may_end) = (begun.clone(), may_end.clone());
        move |_| {
            let (begun, may_end) = (begun.clone(), may_end.clone());
            async move {
                begun.wait().await;
                may_end.cancelled().await;
                Ok::<_, Error>(())
            }
        }
    };
    let stopping = CancellationToken::new();
    let options = HandlerOptions { concurrency: 4, ..Default::default() };
    let (outcome, ()) = tokio::join!(jobs.process(options, handler, stopping.cancelled()), async {
        in_time("four handlers at once", begun.wait()).await;
        stopping.cancel();
        jobs.wait_for("the release", |counts| counts.locked == 4).await;
        may_end.cancel();
    });
    outcome.unwrap();
    assert_numbers(&jobs.numbers().await, 4..50);
    assert!(jobs.contents().await.iter().all(|message| message.failed_deliveries == 0));
}

#[tokio::test]
async fn the_lock_of_a_message_or_a_session_is_renewed_while_its_handler_runs() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let lock_duration = 4 * SECOND;
    let outlast_the_lock = async |name, sessions| {
        let settings = Settings { lock_duration, sessions, max_deliveries: 1, ..patient() };
        let queue = TestQueue::create(&client, name, settings).await;
        queue.send([in_session("a", 0)]).await;
        let slow = move |_| async move {
            tokio::time::sleep(lock_duration + SECOND).await;
            Ok::<_, Error>(())
        };
        let settled = queue.wait_for("the handler", |counts| counts.active + counts.locked == 0);
        queue.process(HandlerOptions::default(), slow, settled).await.unwrap();
        queue.assert_empty().await;
    };
    tokio::join!(outlast_the_lock("plain", false), outlast_the_lock("sessions", true));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_more_sessions_than_handlers_each_keep_their_order_through_retries() {
    let cluster = one_node().await;
    let wait = Duration::from_millis(50);
    let retry = Some(Backoff { first: wait, max: wait });
    let settings = Settings { retry, partition_count: 2, ..with_sessions() };
    let carts = TestQueue::create(&connect(&cluster).await, "carts", settings).await;
    carts.send((0..900).map(|number| in_session(number % 300, number))).await;
    let done = Done::default();
    let handled = done.clone();
    let handler = move |item: Arc<ReceivedMessage>| {
        let fails = number_of(&item).is_multiple_of(7) && item.failed_deliveries == 0;
        handled.add((!fails).then(|| number_of(&item)));
        async move { if fails { Err("not yet") } else { Ok(()) } }
    };
    carts.process(HandlerOptions::default(), handler, done.reaches(900)).await.unwrap();

    for (session, numbers) in done.numbers().into_iter().into_group_map_by(|number| number % 300) {
        assert_eq!(numbers, [session, session + 300, session + 600]);
    }
    assert_eq!(carts.counts().await, Counts::default());
}
