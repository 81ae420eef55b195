//! What each outcome does to a message, and what its caller is told.

use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use tercet_client::ErrorKind::{InvalidArgument, LockLost, MessageNotFound};
use tercet_client::*;

use crate::support::*;

#[tokio::test]
async fn abandoning_counts_up_to_the_dead_letters_and_releasing_does_not() {
    let cluster = one_node().await;
    let settings = Settings { max_deliveries: 2, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill(0..2).await;
    for (outcome, failures) in [(Outcome::Release, 0), (Outcome::Abandon, 0), (Outcome::Abandon, 1)]
    {
        let job = jobs.take_one().await;
        assert_eq!((number_of(&job), job.failed_deliveries), (0, failures));
        job.settle(outcome, [("tried".into(), failures.into())].into()).await.unwrap();
    }
    jobs.take_one().await.dead_letter("Unreadable", "not JSON").await.unwrap();

    let dead = jobs.dead().take(2).await;
    assert_eq!(
        [reason_of(&dead[0]), reason_of(&dead[1])],
        ["MaxDeliveryCountExceeded", "Unreadable"]
    );
    assert_eq!(dead[0].message.properties["tried"], Value::Uint(1));
    assert_eq!(dead[1].message.properties[Message::DEAD_LETTER_DESCRIPTION], "not JSON".into());
    // They share a call, and only one of them is at fault.
    let (again, completed) = tokio::join!(dead[0].dead_letter("twice", ""), dead[1].complete());
    assert_refused(again, InvalidArgument, "dead");
    completed.unwrap();
    assert_eq!(jobs.dead().numbers().await, [0]);
}

#[tokio::test]
async fn a_deferred_message_is_received_only_by_its_number() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..3).await;
    for job in jobs.take(2).await {
        job.defer().await.unwrap();
    }
    assert_eq!(numbers_of(&jobs.take(1).await), [2]);

    assert_refused(jobs.receive_deferred(&[1, 3]).await, MessageNotFound, "");
    let deferred = jobs.receive_deferred(&[1, 2]).await.unwrap();
    assert_eq!(numbers_of(&deferred), [0, 1]);
    deferred[0].complete().await.unwrap();
    deferred[1].abandon().await.unwrap();
    let Counts { active, deferred, .. } = jobs.counts().await;
    assert_eq!((active, deferred), (0, 1));
}

#[tokio::test]
async fn an_expired_lock_counts_as_a_failure_and_cannot_settle_the_next_delivery() {
    let cluster = one_node().await;
    let settings = Settings { lock_duration: SECOND, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill([0]).await;
    let lapsed = jobs.take_one().await;
    jobs.wait_for("the expiry", |counts| counts.active == 1).await;
    jobs.client.update_entity("jobs", |it| it.lock_duration = HOUR).await.unwrap();

    let fresh = jobs.take_one().await;
    assert_eq!(fresh.failed_deliveries, 1);
    assert_refused(lapsed.complete().await, LockLost, "");
    assert_refused(lapsed.renew().await, LockLost, "");
    fresh.complete().await.unwrap();
}

#[tokio::test]
async fn a_stored_token_renews_and_settles_over_another_connection() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill([0]).await;
    let job = jobs.take_one().await;
    let (stored, until) = (job.token().unwrap().to_string(), job.until.unwrap());
    jobs.client.update_entity("jobs", |it| it.lock_duration = 9 * HOUR).await.unwrap();
    drop((job, jobs));

    let jobs = connect(&cluster).await.inbox("jobs").await.unwrap();
    let token = stored.parse().unwrap();
    assert!(jobs.renew(token).await.unwrap() >= until + 8 * HOUR);
    jobs.settle(token, Outcome::Complete, Properties::new()).await.unwrap();
    assert_refused(jobs.settle(token, Outcome::Complete, Properties::new()).await, LockLost, "");
}

#[tokio::test]
async fn each_of_thousands_of_settlements_at_once_has_its_own_outcome() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..25_000).await;
    let taken = jobs.take(25_000).await;
    let releases = taken.iter().step_by(997).map(|job| job.release()).collect_vec();
    let completions = taken.iter().map(|job| job.complete()).collect_vec();

    assert!(join_all(releases).await.iter().all(Result::is_ok));
    for (index, outcome) in join_all(completions).await.into_iter().enumerate() {
        assert_eq!(outcome.err().map(|it| it.kind()), (index % 997 == 0).then_some(LockLost));
    }
    assert_numbers(&jobs.numbers().await, (0..25_000).step_by(997));
}

#[tokio::test]
async fn settlements_that_are_too_much_for_one_call_are_divided() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..600).await;
    let taken = jobs.take(600).await;
    let note = |n| Properties::from([("note".into(), body(n, 60_000).into())]);
    let releases = (0..).zip(&taken).map(|(n, job)| job.settle(Outcome::Release, note(n)));
    assert!(join_all(releases).await.iter().all(Result::is_ok));

    // A call may rewrite 32 MiB of added properties, and these have 36 MB.
    let taken = jobs.take(600).await;
    assert!(taken.iter().all(|job| job.message.properties["note"].size() == 60_000));
    assert!(join_all(taken.iter().map(|job| job.defer())).await.iter().all(Result::is_ok));
    assert_eq!(jobs.counts().await.deferred, 600);
}

#[tokio::test]
async fn a_retry_waits_longer_after_each_failure() {
    let cluster = one_node().await;
    let first = Duration::from_millis(200);
    let settings = Settings { retry: Some(Backoff { first, max: HOUR }), ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    jobs.fill([0]).await;
    let mut job = jobs.take_one().await;
    for wait in [first, 2 * first] {
        let failed = jobs.client.now();
        job.abandon().await.unwrap();
        job = jobs.take_one().await;
        assert!(job.until >= Some(failed + wait + HOUR), "{job:?} failed at {failed:?}");
    }
}
