//! One receiver at a time holds a session, and gets its messages in order.

use std::time::Duration;

use futures::TryStreamExt;
use tercet_client::ErrorKind::{SessionLockLost, SessionLocked};
use tercet_client::*;
use tercet_tests::PATIENCE;

use crate::support::*;

async fn next_session(queue: &Inbox) -> Session {
    queue.accept_next_session(PATIENCE).await.unwrap().expect("a free session")
}

async fn take(session: &Session, count: u64) -> Vec<ReceivedMessage> {
    all_of(session.receiver(exactly(count)).await.unwrap()).await
}

#[tokio::test]
async fn a_session_has_one_holder_and_its_state_outlives_its_messages() {
    let cluster = one_node().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    carts.send([in_session("b", 0), in_session("a", 1), in_session("b", 2)]).await;
    let oldest = next_session(&carts.named("till 1")).await;
    assert_eq!(oldest.id(), "b");
    assert_refused(carts.accept_session("b").await, SessionLocked, "");

    let listed: Vec<_> = carts.sessions().try_collect().await.unwrap();
    let brief = listed.iter().map(|it| (&*it.id, it.messages, it.holder.as_ref().map(|it| &*it.0)));
    assert_eq!(Vec::from_iter(brief), [("a", 1, None), ("b", 2, Some("till 1"))]);
    assert!(listed.iter().all(|session| session.oldest.is_some()));

    assert_eq!(oldest.state().await, Ok(None));
    oldest.set_state(Some("two teas".into())).await.unwrap();
    let messages = take(&oldest, 2).await;
    assert_eq!(numbers_of(&messages), [0, 2]);
    // Closing waits for them.
    messages.iter().for_each(|message| drop(message.complete()));
    oldest.close().await.unwrap();
    assert_refused(oldest.state().await, SessionLockLost, "");

    let other = next_session(&carts).await;
    assert!(carts.accept_next_session(Duration::ZERO).await.unwrap().is_none());
    drop(other);
    assert_eq!(next_session(&carts).await.id(), "a");
    assert_eq!(carts.accept_session("b").await.unwrap().state().await, Ok(Some("two teas".into())));
}

#[tokio::test]
async fn an_abandoned_message_comes_before_those_that_were_prefetched() {
    let cluster = one_node().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    carts.send((0..20).map(|number| in_session("a", number))).await;
    let mut receiver =
        next_session(&carts).await.receiver(ReceiveOptions::default()).await.unwrap();
    for number in 0..20 {
        let mut message = next_of(&mut receiver).await;
        assert_eq!((number_of(&message), message.failed_deliveries), (number, 0));
        if number % 5 == 0 {
            drop(message.abandon());
            message = next_of(&mut receiver).await;
            assert_eq!((number_of(&message), message.failed_deliveries), (number, 1));
        }
        drop(message.complete());
    }
    receiver.close().await.unwrap();
    carts.assert_empty().await;
}

#[tokio::test]
async fn a_session_stays_in_order_from_one_receiver_to_the_next_and_when_tokens_settle() {
    let cluster = one_node().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    carts.send((0..100).map(|number| in_session("a", number))).await;
    let (session, mut kept) = (next_session(&carts).await, Vec::new());
    for number in 0..12 {
        let mut receiver = session.receiver(ReceiveOptions::default()).await.unwrap();
        let first = next_of(&mut receiver).await;
        assert_eq!(number_of(&first), number);
        let (token, none) = (first.token().unwrap(), Properties::new());
        if number < 6 {
            drop(carts.settle(token, Outcome::Abandon, none));
        } else {
            let mut transaction = carts.client.transaction();
            transaction.settle_by_token(&carts, token, Outcome::Abandon, none);
            transaction.commit().await.unwrap();
        }
        let again = next_of(&mut receiver).await;
        assert_eq!((number_of(&again), again.failed_deliveries), (number, 1));
        drop(again.complete());
        kept.extend(number.is_multiple_of(2).then_some(receiver));
    }
    for mut superseded in kept {
        assert!(superseded.try_next().await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_session_that_waits_for_a_retry_keeps_its_order_and_blocks_no_other() {
    let cluster = one_node().await;
    let settings = Settings { retry: Some(Backoff { first: HOUR, max: HOUR }), ..with_sessions() };
    let carts = TestQueue::create(&connect(&cluster).await, "carts", settings).await;
    carts.send([in_session("a", 0), in_session("a", 1), in_session("b", 2)]).await;
    let failing = next_session(&carts).await;
    take(&failing, 1).await[0].abandon().await.unwrap();
    failing.close().await.unwrap();

    let other = next_session(&carts).await;
    assert_eq!(numbers_of(&take(&other, 1).await), [2]);
    assert!(carts.accept_next_session(Duration::ZERO).await.unwrap().is_none());
    let waiting = carts.sessions().try_next().await.unwrap().unwrap();
    assert!(waiting.delayed_until > Some(carts.client.now()), "{waiting:?}");
}

#[tokio::test]
async fn a_lock_that_expires_ends_its_receiver_and_counts_against_its_messages() {
    let cluster = one_node().await;
    let settings = Settings { lock_duration: 3 * SECOND, ..with_sessions() };
    let carts = TestQueue::create(&connect(&cluster).await, "carts", settings).await;
    carts.send([in_session("a", 0)]).await;
    let lapsing = next_session(&carts).await;
    let mut receiver = lapsing.receiver(ReceiveOptions::default()).await.unwrap();
    next_of(&mut receiver).await;

    assert_refused(receiver.try_next().await, SessionLockLost, "");
    assert_refused(lapsing.renew().await, SessionLockLost, "");
    assert_eq!(take(&next_session(&carts).await, 1).await[0].failed_deliveries, 1);
}

#[tokio::test]
async fn a_session_goes_on_over_another_connection_with_its_deferred_messages() {
    let cluster = one_node().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    carts.send([in_session("a", 0)]).await;
    let session = next_session(&carts).await;
    take(&session, 1).await[0].defer().await.unwrap();
    let lock = session.detach();

    let elsewhere = connect(&cluster).await.inbox("carts").await.unwrap();
    let session = elsewhere.resume_session(lock).await.unwrap();
    session.receive_deferred(&[1]).await.unwrap()[0].complete().await.unwrap();
    carts.assert_empty().await;
}

#[tokio::test]
async fn each_request_gets_its_reply_in_the_session_that_it_names() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let requests = TestQueue::create(&client, "requests", patient()).await;
    let settings = Settings { partition_count: 4, ..with_sessions() };
    let replies = TestQueue::create(&client, "replies", settings).await;
    let square = move |request: std::sync::Arc<ReceivedMessage>| {
        let mut transaction = client.transaction();
        async move {
            let field = |field| request.message.field(field).unwrap();
            let reply = in_session(field(Field::ReplyToSessionId), number_of(&request).pow(2));
            transaction.complete(&request)?;
            transaction.send(field(Field::ReplyTo), &reply)?;
            transaction.commit().await
        }
    };
    let ask = async |number: u64| {
        let session = replies.accept_session(&format!("asker {number}")).await.unwrap();
        let request = message(number).with(Field::ReplyTo, "replies");
        requests.send([request.with(Field::ReplyToSessionId, session.id())]).await;
        assert_eq!(numbers_of(&take(&session, 1).await), [number * number]);
    };

    let asking = futures::future::join_all((0..8).map(ask));
    requests.process(HandlerOptions::default(), square, asking).await.unwrap();
    requests.assert_empty().await;
}
