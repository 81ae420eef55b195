//! Holders of locks that freeze, vanish or speak too late.

use futures::TryStreamExt;
use itertools::Itertools;
use tercet_client::ErrorKind::{LockLost, SessionLockLost};
use tercet_client::{Outcome, Properties, ReceiveOptions, ReceivedMessage, Settings};
use tercet_tests::{Condition, PATIENCE, in_time, wait_for};

use super::behind_proxy;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_was_frozen_past_a_lock_lets_its_former_holder_change_nothing() {
    let cluster = three_nodes_with_a_short_log().await;
    let client = connect(&cluster).await;
    let brief = |settings| Settings { lock_duration: 2 * SECOND, ..settings };
    let jobs = TestQueue::create(&client, "jobs", brief(patient())).await;
    let carts = TestQueue::create(&client, "carts", brief(with_sessions())).await;
    jobs.fill([0]).await;
    let leader = jobs.leader(&cluster).await;
    let former = cluster.client_at(leader.address(), PATIENCE).await;
    let (token, former_jobs) = (jobs.take_one().await.token(), former.inbox("jobs").await.unwrap());
    let former_cart = former.inbox("carts").await.unwrap().accept_session("a").await.unwrap();
    for name in ["jobs", "carts"] {
        client.update_entity(name, |settings| settings.lock_duration = HOUR).await.unwrap();
    }

    leader.pause();
    let job = jobs.take_one().await;
    let cart = wait_for("the session", async || carts.accept_session("a").await.ok()).await;
    cart.set_state(Some("new".into())).await.unwrap();
    let (completed, stored, ()) = tokio::join!(
        former_jobs.settle(token.unwrap(), Outcome::Complete, Properties::new()),
        former_cart.set_state(Some("stale".into())),
        async { leader.resume() },
    );

    assert_refused(completed, LockLost, "");
    assert_refused(stored, SessionLockLost, "");
    assert_eq!(cart.state().await.unwrap().unwrap(), "new");
    job.complete().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_receiver_prefetched_over_a_flapping_link_comes_back_when_it_is_cut_off() {
    let cluster = one_node().await;
    let settings = Settings { lock_duration: 3 * SECOND, max_deliveries: 1000, ..patient() };
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", settings).await;
    let (flapping, proxy) = behind_proxy(&cluster, cluster.node(1)).await;
    let options = ReceiveOptions { prefetch: 1000, ..ReceiveOptions::default() };
    let mut receiver = flapping.inbox("jobs").await.unwrap().receiver(options).await.unwrap();
    for first in (0..200).step_by(40) {
        jobs.fill(first..first + 40).await;
        proxy.reset();
        next_of(&mut receiver).await;
    }
    proxy.set(Condition::BlackHole);

    let (mut heir, mut completed) = (jobs.receiver(options).await.unwrap(), Vec::new());
    while completed.len() < 200 {
        let job = next_of(&mut heir).await;
        // A slow machine may cost the heir a lock too.
        completed.extend(job.complete().await.map(|()| number_of(&job)));
    }
    assert_numbers(&completed.into_iter().sorted().collect_vec(), 0..200);
    jobs.assert_empty().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_that_arrives_during_its_successor_does_nothing() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let invoices = TestQueue::create(&client, "invoices", patient()).await;
    jobs.fill([0]).await;
    let (late, proxy) = behind_proxy(&cluster, cluster.node(1)).await;
    let mut receiver = late.inbox("jobs").await.unwrap().receiver(exactly(1)).await.unwrap();
    let first = in_time("the job", receiver.try_next()).await.unwrap().unwrap();
    let bill = |client: &tercet_client::Client, job: &ReceivedMessage, invoice| {
        let mut transaction = client.transaction();
        transaction.complete(job).and(transaction.send("invoices", &message(invoice))).unwrap();
        transaction.commit()
    };

    proxy.set(Condition::BlackHole);
    let held = tokio::spawn(bill(&late, &first, 1));
    jobs.settle(first.token().unwrap(), Outcome::Release, Properties::new()).await.unwrap();
    let second = jobs.take_one().await;
    proxy.set(Condition::Clear);
    assert_refused(held.await.unwrap(), LockLost, "");

    bill(&client, &second, 2).await.unwrap();
    invoices.wait_for("the invoice", |counts| counts.active > 0).await;
    assert_eq!(invoices.numbers().await, [2]);
    jobs.assert_empty().await;
}
