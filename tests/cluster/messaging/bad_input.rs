//! Each mistake has its own error, and changes nothing.

use futures::TryStreamExt;
use tercet_client::ErrorKind::*;
use tercet_client::*;

use crate::support::*;

#[tokio::test]
async fn bad_messages_and_tokens_are_refused() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let sender = client.sender("jobs").await.unwrap();
    assert_refused(client.sender("missing").await, EntityNotFound, "missing");
    assert_refused(client.inbox("a//b").await, InvalidArgument, "//");
    assert_refused(sender.send(&Message::new(vec![0; MIB])).await, BatchTooLarge, "1048576");
    let urgent = Message { priority: 32, ..message(0) };
    assert_refused(sender.send(&urgent).await, InvalidArgument, "priority");
    assert_refused(sender.send_batch(sender.batch()).await, MalformedBatch, "no messages");
    assert_eq!(sender.send(&message(0)).await, Ok(Some(1)));

    let job = jobs.take_one().await;
    let (token, before) = (job.token().unwrap(), jobs.contents().await);
    let complete = |token| jobs.settle(token, Outcome::Complete, Properties::new());
    assert_refused(
        complete(LockToken { lock: LockId(token.lock.0 + 1), ..token }).await,
        LockLost,
        "",
    );
    let elsewhere = LockToken { sequence_number: u64::MAX, ..token };
    assert_refused(complete(elsewhere).await, MessageNotFound, "partition");
    assert_refused("12".parse::<LockToken>(), InvalidArgument, "lock token");
    assert_refused(job.dead_letter("", &"x".repeat(70_000)).await, InvalidArgument, "65536");
    let mut transaction = client.transaction();
    transaction.complete(&job).unwrap();
    (0..20).for_each(|n| transaction.send("jobs", &Message::new(body(n, LARGE))).unwrap());
    assert_refused(transaction.commit().await, BatchTooLarge, "");
    assert_eq!(jobs.contents().await, before);
}

#[tokio::test]
async fn an_entity_with_sessions_takes_nothing_without_one() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let carts = TestQueue::create(&client, "carts", with_sessions()).await;
    let sender = client.sender("carts").await.unwrap();
    assert_refused(sender.send(&message(0)).await, SessionRequired, "session id");
    // Here it is the node that finds out.
    let mut transaction = client.transaction();
    transaction.send("carts", &message(0)).unwrap();
    assert_refused(transaction.commit().await, SessionRequired, "session id");
    assert_refused(carts.receiver(exactly(1)).await, SessionRequired, "session");
    carts.assert_empty().await;

    client.create_topic("news", Settings::default()).await.unwrap();
    let strict =
        TestQueue::subscribe(&client, ("news", "a"), with_sessions(), Rule::default()).await;
    strict.fill([0]).await;
    assert_eq!(strict.dead().numbers().await, [0]);
    let plain = TestQueue::create(&client, "plain", patient()).await;
    assert_refused(plain.accept_session("a").await, InvalidArgument, "by session");
}

#[tokio::test]
async fn bad_filters_and_settings_are_refused() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    let all = TestQueue::subscribe(&client, ("news", "all"), patient(), Rule::default()).await;
    let add = async |condition: &str| client.create_rule(all.entity(), sql("bad", condition)).await;
    assert_refused(add("n = 1 AND AND").await, InvalidFilter, "11");
    assert_refused(
        add(&format!("{}n{} = 1", "(".repeat(400), ")".repeat(400))).await,
        InvalidFilter,
        "",
    );
    assert_refused(add(&format!("n = '{}'", "x".repeat(20_000))).await, InvalidFilter, "");
    assert_eq!(client.rules(all.entity()).try_collect().await, Ok(vec![Rule::default()]));
    let stillborn = client.create_subscription("news", "bad", patient(), sql("bad", "n ="));
    assert_refused(stillborn.await, InvalidFilter, "");
    assert_refused(client.entity(("news", "bad")).await, EntityNotFound, "bad");
    let filter = Some(Sql::new("n ="));
    assert_refused(
        all.start_redrive(RedriveOptions { filter, ..Default::default() }).await,
        InvalidFilter,
        "",
    );

    assert_refused(client.create_topic("t", with_sessions()).await, InvalidArgument, "of a topic");
    let astray = Settings { forward_to: "nowhere".parse().ok(), ..patient() };
    assert_refused(client.create_queue("q", astray).await, EntityNotFound, "nowhere");
    let changed = client.update_entity(all.entity(), |settings| settings.sessions = true).await;
    assert_refused(changed, InvalidArgument, "sessions");
    assert_eq!(client.entity(all.entity()).await.as_ref(), Ok(all.entity()));
}
