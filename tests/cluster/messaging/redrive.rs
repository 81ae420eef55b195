//! The cluster moves dead letters back.

use futures::future::try_join_all;
use itertools::Itertools;
use tercet_client::*;

use crate::support::*;

async fn dead_letter(queue: &TestQueue, count: u64) {
    let taken = queue.take(count).await;
    try_join_all(taken.iter().map(|message| message.dead_letter("Outage", ""))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redrive_moves_each_once_through_crashes_and_reaches_no_sibling() {
    let cluster = three_nodes().await;
    let client = connect(&cluster).await;
    client.create_topic("news", Settings::default()).await.unwrap();
    let failing = TestQueue::subscribe(&client, ("news", "a"), patient(), Rule::default()).await;
    let sibling = TestQueue::subscribe(&client, ("news", "b"), patient(), Rule::default()).await;
    failing.fill(0..600).await;
    dead_letter(&failing, 600).await;
    let filter = Some(Sql::new("n % 3 <> 0"));
    failing.start_redrive(RedriveOptions { filter, messages_per_second: Some(100) }).await.unwrap();

    let moved = failing.wait_for("the first moves", |counts| counts.active > 0).await.active;
    failing.leader(&cluster).await.kill();
    failing.wait_for("further moves", |it| it.active > moved + 100 || it.active == 400).await;
    cluster.kill_all();
    cluster.restart_all().await;

    let done = RedriveProgress { is_running: false, moved: 400, skipped: 200 };
    assert_eq!(failing.wait_for_redrive().await, Ok(done));
    let back = failing.take(400).await;
    let numbers = numbers_of(&back).into_iter().sorted().collect_vec();
    assert_numbers(&numbers, (0..600).filter(|number| number % 3 != 0));
    assert!(back.iter().all(|it| it.failed_deliveries == 0 && it.sequence_number > 600));
    assert_eq!(failing.counts().await.active, 0);
    assert_numbers(&failing.dead().numbers().await, (0..600).step_by(3));
    assert_numbers(&sibling.numbers().await, 0..600);
}

#[tokio::test]
async fn a_redrive_keeps_to_its_rate_runs_alone_and_can_be_stopped() {
    let cluster = one_node().await;
    let jobs = TestQueue::create(&connect(&cluster).await, "jobs", patient()).await;
    jobs.fill(0..500).await;
    dead_letter(&jobs, 500).await;
    let slowly = RedriveOptions { filter: None, messages_per_second: Some(1) };
    jobs.start_redrive(slowly.clone()).await.unwrap();
    assert_refused(jobs.start_redrive(slowly).await, ErrorKind::AlreadyExists, "redrive");

    jobs.wait_for("the first move", |counts| counts.active > 0).await;
    jobs.stop_redrive().await.unwrap();
    let (moved, counts) = (jobs.wait_for_redrive().await.unwrap().moved, jobs.counts().await);
    assert!(moved < 500);
    assert_eq!((counts.active, counts.dead_letters), (moved, 500 - moved));
}
