//! Settlements or a checkpoint, with sends: all of it once, or none.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tercet_client::ErrorKind::{Conflict, EntityDisabled, EntityNotFound, LockLost, NotOwner};
use tercet_client::{Received, *};
use tercet_tests::{in_time, wait_until};
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

const GROUP: &str = "$Default";

async fn hub(client: &Client, name: &str) -> Hub {
    client.create_hub(name, HubSettings { partition_count: 1, ..Default::default() }).await.unwrap()
}

async fn numbers_in_hub(client: &Client, name: &str) -> Vec<u64> {
    let options = ConsumeOptions { stop_at_end: true, ..Default::default() };
    let events = client.consumer(name, options).await.unwrap();
    events.map_ok(|received| number_in(event_of(received).body())).try_collect().await.unwrap()
}

fn event_of(received: Received<ReceivedEvent>) -> Event {
    let Received::Data(data) = received else { panic!("{received:?}") };
    data.event
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_feeds_a_queue_a_topic_and_a_hub_exactly_once_while_leaders_die() {
    let cluster = three_nodes().await;
    let client = connect(&cluster).await;
    let orders = TestQueue::create(&client, "orders", patient()).await;
    let invoices = TestQueue::create(&client, "invoices", patient()).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    let news = TestQueue::subscribe(&client, ("news", "all"), patient(), Rule::default()).await;
    let audit = hub(&client, "audit").await;
    let done = Done::default();
    let sender = client.buffered_sender("orders").await.unwrap();
    let mut chunks = orders.receiver(exactly(u64::MAX)).await.unwrap().ready_chunks(10);
    let (worker, handled) = (client.clone(), done.clone());
    let working = tokio::spawn(async move {
        while let Some(chunk) = chunks.next().await {
            let chunk: Vec<_> = chunk.into_iter().try_collect().unwrap();
            let mut transaction = worker.transaction();
            for order in &chunk {
                transaction.complete(order).unwrap();
                transaction.send("invoices", &order.message).unwrap();
                transaction.send("news", &order.message).unwrap();
                transaction.produce("audit", &Event::new(order.message.body.clone())).unwrap();
            }
            transaction.commit().await.unwrap();
            handled.add(numbers_of(&chunk));
        }
    });

    let [input, output] = [&orders, &invoices].map(|queue| queue.entity().shard_of(0).0);
    let shards = [input, output, audit.shards[0].0];
    let sent = done.feed_while_leaders_die(&cluster, &shards, sender, message).await;
    let committed = done.numbers();
    assert_numbers(&committed.iter().copied().sorted().collect_vec(), 0..sent);
    orders.assert_empty().await;
    for output in [invoices, news] {
        output.wait_for("the last sends", |counts| counts.active >= sent).await;
        assert_numbers(&output.numbers().await, committed.clone());
    }
    wait_until("the last events", async || {
        client.partitions("audit").await.unwrap()[0].end_offset >= sent
    })
    .await;
    assert_numbers(&numbers_in_hub(&client, "audit").await, committed);
    working.abort();
}

/// Turns each event into five messages, 1,250 to a transaction.
async fn multiply(client: Client, mut events: Partition, done: Done) -> Result<()> {
    loop {
        let chunk: Vec<_> = events.by_ref().take(250).map_ok(event_of).try_collect().await?;
        if chunk.len() < 250 {
            return Ok(());
        }
        let mut transaction = client.transaction();
        for event in &chunk {
            for copy in 0..5 {
                transaction.send("jobs", &message(number_in(event.body()) * 5 + copy))?;
            }
        }
        events.commit(transaction).await?;
        done.add(chunk.iter().map(|event| number_in(event.body())));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hub_feeds_a_queue_exactly_once_while_leaders_and_processors_die() {
    let cluster = three_nodes().await;
    let client = connect(&cluster).await;
    let source = hub(&client, "orders").await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let (producer, done) = (client.buffered_producer("orders").await.unwrap(), Done::default());
    let [input, output] = [source.group_shard().0, jobs.entity().shard_of(0).0];
    for (first, shard) in (0..).step_by(2000).zip([input, output, input]) {
        for number in first..first + 2000 {
            producer.send(&Event::new(body(number, SMALL))).await.unwrap();
        }
        producer.flush().await.unwrap();
        let processor = client.processor("orders", GROUP, Default::default()).await.unwrap();
        let (worker, handled) = (client.clone(), done.clone());
        let handler = move |events| multiply(worker.clone(), events, handled.clone());
        let before = done.count();
        let running = tokio::spawn(processor.run(handler, std::future::pending::<()>()));

        done.reaches(before + 1).await;
        cluster.leader_of(shard).await.kill();
        if first < 4000 {
            // Most likely in the middle of a commit.
            running.abort();
        }
        cluster.restart_all().await;
    }
    jobs.wait_for("every message", |counts| counts.active >= 30_000).await;
    assert_numbers(&jobs.numbers().await, 0..30_000);
    let progress = client.group_progress("orders", GROUP).await.unwrap();
    assert_eq!(progress.partitions[0].checkpoint, Some(6000));
}

#[tokio::test]
async fn a_transaction_of_thousands_is_refused_whole_and_its_messages_stay_locked() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let orders = TestQueue::create(&client, "orders", patient()).await;
    let invoices = TestQueue::create(&client, "invoices", patient()).await;
    client.create_queue("shut", Settings { status: Status::Disabled, ..patient() }).await.unwrap();
    hub(&client, "audit").await;
    orders.fill(0..2001).await;
    let taken = orders.take(2001).await;
    taken[2000].complete().await.unwrap();
    let bill = async |orders: &[ReceivedMessage], also: &str| {
        let mut transaction = client.transaction();
        for order in orders {
            transaction.complete(order)?;
            // More than one batch holds.
            transaction.send("invoices", &Message::new(body(number_of(order), 1000)))?;
        }
        transaction.produce_to("audit", 0, &Event::new(body(7, SMALL)))?;
        transaction.send(also, &message(2000))?;
        transaction.commit().await
    };

    assert_refused(bill(&taken, "invoices").await, LockLost, "");
    assert_refused(bill(&taken[..2000], "missing").await, EntityNotFound, "missing");
    assert_refused(bill(&taken[..2000], "shut").await, EntityDisabled, "shut");
    invoices.assert_empty().await;
    bill(&taken[..2000], "invoices").await.unwrap();
    assert_numbers(&invoices.numbers().await, 0..2001);
    assert_eq!(numbers_in_hub(&client, "audit").await, [7]);
    orders.assert_empty().await;
}

#[tokio::test]
async fn a_sessions_state_changes_together_with_its_messages() {
    let cluster = one_node().await;
    let carts = TestQueue::create(&connect(&cluster).await, "carts", with_sessions()).await;
    carts.send([in_session("a", 0)]).await;
    let session = carts.accept_session("a").await.unwrap();
    let item = next_of(&mut session.receiver(exactly(1)).await.unwrap()).await;
    let add = async |state: &'static str| {
        let mut transaction = carts.client.transaction();
        transaction.set_session_state(&session, Some(state.into()));
        transaction.complete(&item)?;
        transaction.commit().await
    };
    add("once").await.unwrap();
    assert_refused(add("twice").await, LockLost, "");
    assert_eq!(session.state().await, Ok(Some("once".into())));
}

#[tokio::test]
async fn a_reader_that_was_overtaken_and_a_former_owner_send_nothing() {
    let cluster = one_node().await;
    let client = connect(&cluster).await;
    let source = hub(&client, "orders").await;
    let jobs = TestQueue::create(&client, "jobs", patient()).await;
    let mut events = client.transaction();
    (0..9).try_for_each(|n| events.produce("orders", &Event::new(body(n, SMALL)))).unwrap();
    events.commit().await.unwrap();
    let sending = |number| {
        let mut transaction = client.transaction();
        transaction.send("jobs", &message(number)).map(|()| transaction)
    };
    let advance = async |number| {
        let mut transaction = sending(number)?;
        transaction.advance(&source, GROUP, 0, 0..5)?;
        transaction.commit().await
    };
    advance(0).await.unwrap();
    assert_refused(advance(1).await, Conflict, "");

    let (lend, lent) = mpsc::unbounded_channel();
    let lending = move |partition: Partition| {
        let (give_back, given_back) = oneshot::channel::<()>();
        _ = lend.send((partition, give_back));
        async { given_back.await.or(Ok::<_, Error>(())) }
    };
    let options = ProcessorOptions { session_timeout: 100 * SECOND, ..Default::default() };
    let processor = client.processor("orders", GROUP, options).await.unwrap();
    let story = async {
        let mut lent = lent;
        let (mut former, _handler) = lent.recv().await.unwrap();
        former.try_next().await.unwrap();
        client.reset_group(&source, GROUP, &[], Position::Earliest).await.unwrap();
        assert_refused(former.commit(sending(2).unwrap()).await, NotOwner, "");
    };
    in_time("the processor", processor.run(lending, story)).await.unwrap();
    assert_eq!(jobs.numbers().await, [0]);
}
