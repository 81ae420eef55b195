//! Processors that share a hub, in one process.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use futures::TryStreamExt;
use itertools::Itertools;
use tercet_client::{
    Client, Error, ErrorKind, HubUpdate, Partition, Position, ProcessorOptions, Received, Result,
};
use tercet_tests::{Cluster, PATIENCE, in_time, wait_until};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::support::*;

const GROUP: &str = "$Default";

#[derive(Clone, Copy, Debug)]
struct Handled {
    partition: u32,
    epoch: u64,
    offset: u64,
}

/// The members of the default group of the hub `orders`, and all that they have handled.
struct Team {
    client: Client,
    hub: TestHub,
    handled: watch::Sender<Vec<Handled>>,
}

struct Member {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Team {
    async fn new(cluster: &Cluster, partitions: u32) -> Self {
        let hub = TestHub::create(cluster, "orders", partitions).await;
        let client = Client::connect(&cluster.connection_string()).await.unwrap();
        Self { client, hub, handled: watch::Sender::default() }
    }

    /// A member that no slow machine expires, and that checkpoints only when a handler ends.
    async fn run<F>(&self, handler: impl FnMut(Partition) -> F + Send + 'static) -> Member
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (session_timeout, checkpoint_interval) = (2 * PATIENCE, 2 * PATIENCE);
        let options =
            ProcessorOptions { session_timeout, checkpoint_interval, ..Default::default() };
        let processor = self.client.processor("orders", GROUP, options).await.unwrap();
        let (stop, stopped) = oneshot::channel();
        Member { stop, task: tokio::spawn(processor.run(handler, stopped)) }
    }

    async fn join(&self) -> Member {
        let handled = self.handled.clone();
        self.run(move |partition| record(partition, handled.clone())).await
    }

    async fn wait_for_handled(&self, count: usize) -> Vec<Handled> {
        let mut handled = self.handled.subscribe();
        in_time("events", handled.wait_for(|all| all.len() >= count)).await.unwrap().clone()
    }

    async fn wait_for_shares(&self, shares: &[usize]) {
        wait_until("the partitions to be shared", async || {
            let progress = self.client.group_progress("orders", GROUP).await.unwrap();
            let owners = progress.partitions.iter().filter_map(|it| it.owner);
            owners.counts().into_values().sorted().eq(shares.iter().copied())
        })
        .await;
    }
}

impl Member {
    async fn leave(self) {
        drop(self.stop);
        in_time("a member to leave", self.task).await.unwrap().unwrap();
    }
}

async fn record(mut events: Partition, handled: watch::Sender<Vec<Handled>>) -> Result<()> {
    while let Some(Received::Data(event)) = events.try_next().await? {
        let (partition, epoch, offset) = (events.id(), events.epoch(), event.offset);
        handled.send_modify(|all| all.push(Handled { partition, epoch, offset }));
        tokio::time::sleep(Duration::from_millis(1)).await;
        events.mark();
    }
    Ok(())
}

fn offsets(handled: &[Handled], partition: u32) -> Vec<u64> {
    handled.iter().filter(|it| it.partition == partition).map(|it| it.offset).collect()
}

#[tokio::test]
async fn a_graceful_hand_over_repeats_nothing_and_leaves_the_other_partitions_alone() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 6).await;
    let produce = async |numbers: std::ops::Range<u64>| {
        for partition in 0..6 {
            team.hub.produce(partition, numbers.clone()).await;
        }
    };
    let first = team.join().await;
    team.wait_for_shares(&[6]).await;
    produce(0..200).await;
    let second = team.join().await;
    team.wait_for_shares(&[3, 3]).await;
    produce(200..400).await;
    let third = team.join().await;
    team.wait_for_shares(&[2, 2, 2]).await;
    produce(400..600).await;
    second.leave().await;
    third.leave().await;

    let handled = team.wait_for_handled(6 * 600).await;
    first.leave().await;
    (0..6).for_each(|partition| assert_numbers(&offsets(&handled, partition), 0..600));
    let tenures = handled.iter().map(|it| (it.partition, it.epoch)).unique().counts_by(|it| it.0);
    assert!(tenures.values().filter(|&&count| count == 1).count() >= 2, "{tenures:?}");
    assert_eq!(team.hub.progress(GROUP).await.unwrap(), [(Some(600), 0); 6]);
    assert_eq!(team.client.group_progress("orders", GROUP).await.unwrap().members, []);
}

#[tokio::test]
async fn a_reset_restarts_the_handler_and_refuses_its_old_checkpoint() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 1).await;
    team.hub.produce(0, 0..10).await;
    let (handled, refusals) = (team.handled.clone(), watch::Sender::new(Vec::new()));
    let refused = refusals.subscribe();
    let handler = move |mut events: Partition| {
        let (handled, refusals) = (handled.clone(), refusals.clone());
        async move {
            while let Some(Received::Data(event)) = events.try_next().await? {
                let (epoch, offset) = (events.epoch(), event.offset);
                handled.send_modify(|all| all.push(Handled { partition: 0, epoch, offset }));
            }
            let saved = events.checkpoint().await;
            saved.inspect_err(|error| refusals.send_modify(|all| all.push(error.kind())))
        }
    };
    let member = team.run(handler).await;
    team.wait_for_handled(10).await;

    let hub = team.client.hub("orders").await.unwrap();
    let moved = team.client.reset_group(&hub, GROUP, &[], Position::Offset(7)).await.unwrap();
    assert_eq!(moved, [(0, 7)].into());
    assert_numbers(&offsets(&team.wait_for_handled(13).await, 0), (0..10).chain(7..10));
    member.leave().await;
    assert_eq!(*refused.borrow(), [ErrorKind::NotOwner]);
}

#[tokio::test]
async fn added_partitions_get_handlers_that_start_at_their_first_event() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 1).await;
    let member = team.join().await;
    team.wait_for_shares(&[1]).await;

    let growth = HubUpdate { partition_count: Some(5), ..HubUpdate::default() };
    team.client.update_hub("orders", growth).await.unwrap();
    for partition in 0..5 {
        team.hub.produce(partition, 0..3).await;
    }
    let handled = team.wait_for_handled(15).await;
    (0..5).for_each(|partition| assert_numbers(&offsets(&handled, partition), 0..3));
    member.leave().await;
}

#[tokio::test]
async fn a_failing_handler_stops_the_processor_after_its_marks_are_saved() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 2).await;
    team.hub.produce(1, 0..10).await;
    let member = team.run(async |mut events: Partition| {
        while let Some(Received::Data(event)) = events.try_next().await? {
            if event.offset == 4 {
                return Err(Error::invalid("poison"));
            }
            events.mark();
        }
        Ok(())
    });
    let Member { task, stop: _stop } = member.await;

    assert_eq!(in_time("the failure", task).await.unwrap(), Err(Error::invalid("poison")));
    assert_eq!(team.hub.progress(GROUP).await.unwrap(), [(None, 0), (Some(4), 6)]);
    assert_eq!(team.client.group_progress("orders", GROUP).await.unwrap().members, []);
}

#[tokio::test]
async fn a_stalled_partition_holds_up_none_of_a_thousand_others() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 1024).await;
    team.hub.produce_large(0, 0..32).await;
    let handled = team.handled.clone();
    let handler = move |mut events: Partition| {
        let handled = handled.clone();
        async move {
            if events.id() == 0 {
                events.next_batch().await?;
                events.ended().await;
            }
            record(events, handled).await
        }
    };
    let member = team.run(handler).await;

    let others: BTreeSet<_> = (1..1024).step_by(31).collect();
    for &partition in &others {
        team.hub.produce(partition, 0..1).await;
    }
    let handled = team.wait_for_handled(others.len()).await;
    assert_eq!(BTreeSet::from_iter(handled.iter().map(|it| it.partition)), others);
    member.leave().await;
}

#[tokio::test]
async fn a_processor_ends_with_its_group() {
    let cluster = one_node().await;
    let team = Team::new(&cluster, 2).await;
    let run = async || {
        let processor = team.client.processor("orders", "billing", Default::default()).await?;
        processor.run(|events| record(events, team.handled.clone()), pending::<()>()).await
    };
    assert_refused(run().await, ErrorKind::GroupNotFound, "billing");

    team.hub.create_group("billing").await.unwrap();
    team.hub.produce(0, 0..1).await;
    let deletion = async {
        team.wait_for_handled(1).await;
        team.hub.delete_group("billing").await.unwrap();
    };
    let (outcome, ()) = tokio::join!(in_time("the processor to end", run()), deletion);
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::GroupNotFound);
}
