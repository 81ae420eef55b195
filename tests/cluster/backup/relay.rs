//! Batons that go round queues on different shards, and so show whether those are of one moment.
//!
//! A transaction passes a baton on, counts the hop in it, and records the hop in a hub. The next queue
//! forwards it to the one after. At any moment each baton is in one place, and the hub has its hops.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::TryStreamExt;
use itertools::Itertools;
use tercet_client::{Client, Event, Result, Settings};
use tercet_tests::{Cluster, wait_for, wait_until};
use tokio::task::JoinSet;

use crate::support::*;

/// A baton's number is its hops times this, plus which it is.
const BATONS: u64 = 12;
/// Only a story that hangs gets this far.
const MAX_HOPS: u64 = 1_000_000;
const STATIONS: [(&str, &str); 2] = [("east", "to-west"), ("west", "to-east")];

pub(super) struct Relay {
    hops: Arc<AtomicU64>,
    _runners: JoinSet<Result<()>>,
}

impl Relay {
    pub(super) async fn start(cluster: &Cluster) -> Self {
        let (client, hops, mut runners) = (connect(cluster).await, Arc::default(), JoinSet::new());
        TestHub::create(cluster, "hops", 3).await;
        for (name, next) in STATIONS {
            let queue = TestQueue::create(&client, name, patient()).await;
            let forward_to = Some(name.parse().unwrap());
            TestQueue::create(&client, &format!("to-{name}"), Settings { forward_to, ..patient() })
                .await;
            (0..3).for_each(|_| _ = runners.spawn(pass_on(queue.clone(), next, Arc::clone(&hops))));
        }
        send_all(&client, "east", (0..BATONS).map(message)).await;
        let relay = Self { hops, _runners: runners };
        relay.runs().await;
        relay
    }

    /// Waits for further hops, and returns how many have been acknowledged.
    pub(super) async fn runs(&self) -> u64 {
        let goal = self.hops.load(Relaxed) + 2 * BATONS;
        wait_until("batons to be passed", async || self.hops.load(Relaxed) >= goal).await;
        goal
    }

    /// Asserts that a cluster in which nobody passes batons on has one moment of the race, after at
    /// least so many hops.
    pub(super) async fn assert_one_moment(cluster: &Cluster, min_hops: u64) {
        let client = connect(cluster).await;
        let batons = wait_for("every baton to arrive", async || {
            let are_still = !is_on_its_way(&client).await;
            let mut batons = Vec::new();
            for (name, _) in STATIONS {
                let printed = run(cluster, &format!("peek {name}")).await;
                batons.extend(printed.lines().map(first_number));
            }
            Some(batons).filter(|batons| are_still && batons.len() as u64 >= BATONS)
        })
        .await;
        assert_numbers(&batons.iter().map(|it| it % BATONS).sorted().collect_vec(), 0..BATONS);

        let earlier = |&baton: &u64| (baton % BATONS..baton).step_by(BATONS as usize);
        let hops = batons.iter().flat_map(earlier).sorted().collect_vec();
        assert!(hops.len() as u64 >= min_hops);
        let recorded = wait_for("every hop to be recorded", async || {
            let printed = run(cluster, "consume hops").await;
            Some(printed.lines().map(first_number).sorted().collect_vec())
                .filter(|recorded| recorded.len() >= hops.len())
        });
        assert_numbers(&recorded.await, hops.clone());
    }
}

async fn pass_on(queue: TestQueue, next: &str, hops: Arc<AtomicU64>) -> Result<()> {
    let options = tercet_client::ReceiveOptions { prefetch: 2, ..exactly(MAX_HOPS) };
    let mut batons = queue.receiver(options).await?;
    while let Some(baton) = batons.try_next().await? {
        let (number, mut transaction) = (number_of(&baton), queue.client.transaction());
        transaction.complete(&baton)?;
        transaction.send(next, &message(number + BATONS))?;
        transaction.produce_to("hops", (number % 3) as u32, &Event::new(body(number, SMALL)))?;
        transaction.commit().await?;
        hops.fetch_add(1, Relaxed);
    }
    Ok(())
}

async fn is_on_its_way(client: &Client) -> bool {
    for (_, name) in STATIONS {
        let counts = client.counts(client.inbox(name).await.unwrap().entity()).await.unwrap();
        if counts.active + counts.in_transfer > 0 {
            return true;
        }
    }
    false
}

fn first_number(line: &str) -> u64 {
    number_in(&line.to_owned().into())
}
