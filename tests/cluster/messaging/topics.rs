//! Which subscriptions take a topic's messages, and in what form.

use futures::TryStreamExt;
use futures::future::join_all;
use tercet_client::*;

use crate::support::*;

async fn topic(cluster: &tercet_tests::Cluster) -> Client {
    let client = connect(cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    client
}

async fn subscribe(client: &Client, name: &str, rule: Rule) -> TestQueue {
    TestQueue::subscribe(client, ("news", name), patient(), rule).await
}

#[tokio::test]
async fn filters_choose_and_a_catch_all_takes_what_is_left() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let even = subscribe(&client, "even", sql("even", "n % 2 = 0")).await;
    let fields = [(Field::Subject, "sport".to_owned())].into();
    let filter = Filter::Correlation(Correlation { fields, ..Default::default() });
    let sport = subscribe(&client, "sport", Rule { filter, ..Rule::default() }).await;
    even.fill([1]).await;
    let settings = Settings { catch_all: true, ..patient() };
    let rest = TestQueue::subscribe(&client, ("news", "rest"), settings, Rule::default()).await;
    let about = |number, subject| message(number).with(Field::Subject, subject);
    even.send([about(2, "sport"), about(3, "sport"), about(4, "art"), about(5, "art")]).await;

    assert_eq!(even.numbers().await, [2, 4]);
    assert_eq!(rest.numbers().await, [5]);
    assert_eq!(client.counts("news").await.unwrap().unmatched, 2);
    even.take_one().await.complete().await.unwrap();
    assert_eq!(numbers_of(&sport.take(2).await), [2, 3]);
}

#[tokio::test]
async fn an_action_changes_a_copy_of_its_own_and_rules_apply_from_the_next_send() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let plain = subscribe(&client, "plain", Rule::default()).await;
    let marked = subscribe(&client, "marked", sql("small", "n < 10")).await;
    let double = Rule { action: Some(Sql::new("SET n = n * 2")), ..sql("double", "n = 3") };
    let sender = client.sender("news").await.unwrap();
    sender.send(&message(1)).await.unwrap();
    client.create_rule(marked.entity(), double.clone()).await.unwrap();
    sender.send(&message(3)).await.unwrap();
    client.replace_rule(marked.entity(), sql("small", "n < 0")).await.unwrap();
    sender.send(&message(4)).await.unwrap();

    let seen = async |queue: &TestQueue| {
        let contents = queue.contents().await.into_iter().map(|it| it.message.properties);
        Vec::from_iter(contents.map(|mut it| (it.remove("n").unwrap(), it.remove("RuleName"))))
    };
    assert_eq!(seen(&plain).await, [1, 3, 4].map(|n| (Value::Int(n), None)));
    let mut copies = seen(&marked).await;
    copies.sort_by_key(|(_, rule)| rule.is_some());
    assert_eq!(copies, [(1.into(), None), (3.into(), None), (6.into(), Some("double".into()))]);

    client.delete_rule(marked.entity(), "small").await.unwrap();
    assert_eq!(client.rules(marked.entity()).try_collect().await, Ok(vec![double]));
}

#[tokio::test]
async fn a_message_on_which_a_rule_fails_is_dead_lettered_in_that_subscription_alone() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let all = subscribe(&client, "all", Rule::default()).await;
    let dividing = subscribe(&client, "dividing", sql("divide", "6 / n > 1")).await;
    all.fill(0..2).await;
    assert_eq!(all.numbers().await, [0, 1]);
    assert_eq!((dividing.numbers().await, dividing.dead().numbers().await), (vec![1], vec![0]));
}

#[tokio::test]
async fn many_subscriptions_share_one_body() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let all = (0..20).map(async |n| subscribe(&client, &format!("s{n}"), Rule::default()).await);
    let all = join_all(all).await;
    all[0].send([Message::new(body(0, LARGE))]).await;
    for subscription in all {
        assert!(
            (LARGE..2 * LARGE).contains(&(client.counts("news").await.unwrap().bytes as usize))
        );
        subscription.take_one().await.complete().await.unwrap();
    }
    assert_eq!(client.counts("news").await.unwrap().bytes, 0);
}

#[tokio::test]
async fn a_batch_whose_copies_are_too_much_is_refused_whole_or_if_buffered_divided() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let parameters = [("pad".into(), Parameter::Value("x".repeat(8000).into()))].into();
    let action = Some(Sql { text: "SET pad = @pad; SET m = n".into(), parameters });
    let padded = subscribe(&client, "padded", Rule { action, ..Rule::default() }).await;
    let sender = client.sender("news").await.unwrap();
    let mut batch = sender.batch();
    (0..700).for_each(|number| assert!(batch.try_add(&message(number)).unwrap()));
    assert_refused(
        sender.send_batch(batch).await.unwrap().await,
        ErrorKind::BatchTooLarge,
        "copies",
    );

    // They are all buffered before this thread gets to send any.
    padded.fill(0..700).await;
    assert_numbers(&padded.numbers().await, 0..700);
}

#[tokio::test]
async fn a_topic_holds_a_scheduled_message_and_applies_the_rules_of_its_time() {
    let cluster = one_node().await;
    let client = topic(&cluster).await;
    let (sender, now) = (client.sender("news").await.unwrap(), client.now());
    sender.schedule(&message(0), now + HOUR).await.unwrap();
    let late = subscribe(&client, "late", sql("odd", "n % 2 = 1")).await;
    for number in [2, 3] {
        sender.schedule(&message(number), client.now() + SECOND / 2).await.unwrap();
    }

    assert_eq!(numbers_of(&late.take(1).await), [3]);
    let held = client.inbox("news").await.unwrap().peek(PeekOptions::default());
    assert_eq!(held.map_ok(|it| number_of(&it)).try_collect().await, Ok(vec![0]));
}
